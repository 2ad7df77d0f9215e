//! Serialization of a layout, so that another process can pack and unpack with it.
//!
//! Each node is written once, after the nodes that it uses, however often and deeply they nest.

use super::Layout;
use super::order::Monotonicity;
use super::shape::{Form, Node, Shape};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::rc::Rc;

/// A [`Shape`]: its offset, its size and the index of its node.
type FlatShape = (isize, usize, Option<usize>);

#[derive(Serialize, Deserialize)]
enum FlatForm<'a> {
    Loop(FlatShape, usize, isize),
    Gather(FlatShape, Cow<'a, [isize]>),
    List(Vec<FlatShape>, Cow<'a, [usize]>, usize),
}

#[derive(Serialize, Deserialize)]
struct FlatLayout<'a> {
    /// Each with its number of runs.
    nodes: Vec<(FlatForm<'a>, usize)>,
    element: FlatShape,
    stride: isize,
}

fn iter_children(node: &Node) -> impl Iterator<Item = &Rc<Node>> {
    let shapes = match &node.form {
        Form::Loop { body, .. } | Form::Gather { body, .. } => std::slice::from_ref(body),
        Form::List { parts, .. } => parts,
    };
    shapes.iter().filter_map(|shape| shape.node.as_ref())
}

impl Layout {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut indices: FxHashMap<*const Node, usize> = FxHashMap::default();
        let flat = |shape: &Shape, indices: &FxHashMap<_, _>| {
            (shape.offset, shape.size, shape.node.as_ref().map(|node| indices[&Rc::as_ptr(node)]))
        };
        let mut nodes = Vec::new();
        let mut stack: Vec<_> = self.element.node.iter().map(|node| (node, false)).collect();
        while let Some((node, has_children_written)) = stack.pop() {
            if indices.contains_key(&Rc::as_ptr(node)) {
                continue;
            }
            if !has_children_written {
                stack.push((node, true));
                stack.extend(iter_children(node).map(|child| (child, false)));
                continue;
            }
            let form = match &node.form {
                Form::Loop { body, count, stride } => {
                    FlatForm::Loop(flat(body, &indices), *count, *stride)
                }
                Form::Gather { body, offsets } => {
                    FlatForm::Gather(flat(body, &indices), offsets.into())
                }
                Form::List { parts, starts, largest_index: largest } => {
                    let parts = parts.iter().map(|part| flat(part, &indices)).collect();
                    FlatForm::List(parts, starts.into(), *largest)
                }
            };
            indices.insert(Rc::as_ptr(node), nodes.len());
            nodes.push((form, node.run_count));
        }
        let element = flat(&self.element, &indices);
        postcard::to_vec(&FlatLayout { nodes, element, stride: self.stride })
            .expect("serializing to memory cannot fail")
    }

    /// `bytes` are from [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let flat: FlatLayout =
            postcard::from_bytes(bytes).expect("the bytes are a serialized layout");
        let shape = |(offset, size, index): FlatShape, nodes: &[Rc<Node>]| Shape {
            offset,
            size,
            node: index.map(|index| nodes[index].clone()),
        };
        let mut nodes = Vec::with_capacity(flat.nodes.len());
        for (form, run_count) in flat.nodes {
            let form = match form {
                FlatForm::Loop(body, count, stride) => {
                    Form::Loop { body: shape(body, &nodes), count, stride }
                }
                FlatForm::Gather(body, offsets) => {
                    Form::Gather { body: shape(body, &nodes), offsets: offsets.into() }
                }
                FlatForm::List(parts, starts, largest) => {
                    let parts = parts.into_iter().map(|part| shape(part, &nodes)).collect();
                    Form::List { parts, starts: starts.into(), largest_index: largest }
                }
            };
            nodes.push(Rc::new(Node {
                monotonicity: Monotonicity::from_form(&form),
                form,
                run_count,
            }));
        }
        Self { element: shape(flat.element, &nodes), stride: flat.stride, device: None }
    }
}
