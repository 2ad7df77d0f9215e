//! Draws each benchmark's ratio to the best reference MPI as a bar.

use std::path::Path;

use anyhow::Result;
use svg::Document;
use svg::node::element::{Line, Rectangle, Text};

use crate::implementation::Implementation;
use crate::samples::{Comparison, Distance};

const ROW_HEIGHT: f64 = 13.0;
const TOP_MARGIN: f64 = 40.0;
const WIDTH: f64 = 640.0;
/// The x coordinate of a ratio of 1, and the distance per doubling.
const UNIT_RATIO_X: f64 = 240.0;
const PIXELS_PER_DOUBLING: f64 = 85.0;
const MAX_RATIO: f64 = 16.0;

fn ratio_to_x(ratio: f64) -> f64 {
    (UNIT_RATIO_X + PIXELS_PER_DOUBLING * ratio.clamp(0.5, MAX_RATIO).log2()).round()
}

fn create_text(content: String, x: f64, y: f64) -> Text {
    Text::new(content).set("x", x).set("y", y)
}

pub fn draw_ratios(comparisons: &[Comparison], path: &Path) -> Result<()> {
    let bars = comparisons.iter().filter_map(|it| Some((it, it.ratio(Implementation::Ferry)?)));
    let height = TOP_MARGIN + ROW_HEIGHT * (bars.clone().count() + 1) as f64;
    let title = "The best reference MPI's result over Ferry's: longer is better".to_owned();
    let mut plot = Document::new()
        .set("viewBox", (0, 0, WIDTH, height))
        .set("font-family", "sans-serif")
        .set("font-size", 10)
        .add(Rectangle::new().set("width", WIDTH).set("height", height).set("fill", "white"))
        .add(create_text(title, 8.0, 14.0).set("font-weight", "bold"));
    for ratio in [1.0, 2.0, 4.0, 8.0, MAX_RATIO] {
        let x = ratio_to_x(ratio);
        let line =
            Line::new().set("x1", x).set("x2", x).set("y1", TOP_MARGIN - 4.0).set("y2", height);
        plot = plot.add(line.set("stroke", "#ccc")).add(create_text(
            format!("{ratio}x"),
            x - 6.0,
            32.0,
        ));
    }
    for (index, (comparison, ratio)) in bars.enumerate() {
        let (y, x) = (TOP_MARGIN + ROW_HEIGHT * index as f64, ratio_to_x(ratio));
        let note = if comparison.distance == Distance::Near { ", near" } else { "" };
        let bar = Rectangle::new()
            .set("x", x.min(UNIT_RATIO_X))
            .set("width", (x - UNIT_RATIO_X).abs())
            .set("y", y);
        plot = plot
            .add(bar.set("height", 10).set("fill", if ratio < 1.0 { "#c44" } else { "#27a" }))
            .add(create_text(comparison.benchmark.name() + note, 8.0, y + 9.0))
            .add(create_text(format!("{ratio:.2}"), x.max(UNIT_RATIO_X) + 4.0, y + 9.0));
    }
    Ok(svg::save(path, &plot)?)
}
