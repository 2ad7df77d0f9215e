use super::shape::Form;
use super::{Layout, Shape};
use fastrand::Rng;
use std::collections::HashSet;

/// A shape, and the offset of each of its bytes.
type ShapeWithModel = (Shape, Vec<isize>);

fn get_span(offsets: &[isize]) -> isize {
    offsets.iter().max().map_or(0, |last| last + 1 - offsets.iter().min().unwrap())
}

fn generate_shape(rng: &mut Rng, depth: usize) -> ShapeWithModel {
    if depth == 0 {
        let size = if rng.u8(..8) == 0 { rng.usize(..200) } else { rng.usize(..18) };
        return (Shape::run(size), (0..size as isize).collect());
    }
    let (mut shape, mut model) = generate_shape(rng, depth - 1);
    let max_count = if model.len() < 100 && rng.bool() { 40 } else { 5 };
    let count = rng.usize(..max_count);
    let stride = (get_span(&model) + rng.isize(0..3)) * if rng.u8(..5) == 0 { -1 } else { 1 };
    if rng.u8(..3) == 0 {
        let copies = (0..count as isize)
            .flat_map(|i| model.iter().map(move |position| position + i * stride));
        return (shape.repeated(count, stride), copies.collect());
    }
    let (is_mixed, gap_interval) = (rng.bool(), rng.u8(1..12));
    let (mut parts, mut offsets, mut position) = (Vec::new(), Vec::new(), rng.isize(-50..50));
    for _ in 0..count {
        parts.push(shape.shifted(position));
        offsets.extend(model.iter().map(|offset| offset + position));
        position += if is_mixed { get_span(&model) } else { stride };
        if rng.u8(..gap_interval) == 0 {
            position += rng.isize(0..30);
        }
        if is_mixed && rng.bool() {
            let depth = rng.usize(..depth);
            (shape, model) = generate_shape(rng, depth);
        }
    }
    (Shape::sequence(parts), offsets)
}

/// Packs and unpacks `count` elements in random fragments, and compares with the model.
fn check_round_trip(rng: &mut Rng, (shape, model): &ShapeWithModel, count: usize, extent: isize) {
    let elements =
        (0..count as isize).flat_map(|i| model.iter().map(move |position| position + i * extent));
    let offsets: Vec<isize> = elements.collect();
    let Some(&lowest) = offsets.iter().min() else { return assert_eq!(shape.size * count, 0) };
    let indices: Vec<usize> =
        offsets.iter().map(|position| (position - lowest) as usize + 64).collect();
    let mut memory = vec![0; get_span(&offsets) as usize + 128];
    rng.fill(&mut memory);
    let expected: Vec<u8> = indices.iter().map(|&index| memory[index]).collect();
    let layout = Layout::new(shape, extent);
    let (mut packed, mut unpacked) = (vec![0; expected.len()], vec![0; memory.len()]);
    let mut packed_offset = 0;
    while packed_offset < packed.len() {
        let max_len = if rng.bool() { 40 } else { packed.len() };
        let mut fragment = vec![0xaa; rng.usize(..=max_len.min(packed.len() - packed_offset)) + 16];
        let len = fragment.len() - 16;
        // SAFETY: both arrays span every offset, and the fragment has `len` bytes.
        unsafe {
            layout.pack(
                memory.as_ptr().wrapping_offset(64 - lowest),
                packed_offset,
                fragment.as_mut_ptr(),
                len,
            );
            let base = unpacked.as_mut_ptr().wrapping_offset(64 - lowest);
            layout.unpack(base, packed_offset, fragment.as_ptr(), len);
        }
        assert_eq!(fragment[len..], [0xaa; 16]);
        packed[packed_offset..packed_offset + len].copy_from_slice(&fragment[..len]);
        packed_offset += len;
    }
    assert!(packed == expected);
    let used: HashSet<usize> = indices.into_iter().collect();
    for (index, byte) in unpacked.into_iter().enumerate() {
        assert_eq!(byte, if used.contains(&index) { memory[index] } else { 0 });
    }
}

#[test]
fn random_shapes_match_reference_model() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let shape_with_model = generate_shape(rng, seed as usize % 4);
        let count = if shape_with_model.1.len() < 64 { rng.usize(1..300) } else { rng.usize(1..6) };
        let gap = if rng.u8(..20) == 0 { rng.isize(0..9000) } else { rng.isize(0..3) };
        let extent = (get_span(&shape_with_model.1) + gap) * if rng.u8(..5) == 0 { -1 } else { 1 };
        check_round_trip(rng, &shape_with_model, count, extent);
    }
}

#[test]
fn regular_list_normalizes_to_loop_nest() {
    let cell = |index: isize| Shape::run(8).shifted(index / 50 * 10_000 + index % 50 * 24);
    let shape = Shape::sequence((0..5000).map(cell));
    let Some(Form::Loop { body, count: 100, stride: 10_000 }) = shape.form() else { panic!() };
    assert!(matches!(body.form(), Some(Form::Loop { count: 50, stride: 24, .. })));
}

#[test]
fn contiguous_loops_merge() {
    assert!(Shape::run(4).repeated(10, 4).repeated(3, 40).is_run());
    let shape = Shape::run(4).repeated(1 << 30, 8).repeated(4, 8 << 30);
    assert!(matches!(shape.form(), Some(Form::Loop { count: 0x1_0000_0000, stride: 8, .. })));
}

#[test]
fn deep_nesting_does_not_overflow_small_stack() {
    let check_deep_nest = || {
        let (mut shape, mut model) = (Shape::run(1), std::collections::VecDeque::from([0]));
        for level in 1..100_000 {
            let (before, after) =
                (Shape::run(1).shifted(-2 * level), Shape::run(1).shifted(2 * level));
            shape = Shape::sequence([before, shape, after]);
            model.push_front(-2 * level);
            model.push_back(2 * level);
        }
        check_round_trip(&mut Rng::with_seed(1), &(shape, model.into()), 1, 0);
    };
    std::thread::Builder::new()
        .stack_size(64 << 10)
        .spawn(check_deep_nest)
        .unwrap()
        .join()
        .unwrap();
}
