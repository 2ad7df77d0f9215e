use super::{Predefined as Op, kernel};
use crate::datatype::Predefined as Type;
use fastrand::Rng;

/// Random bytes biased toward signed zeros, ties, infinities and NaNs with payloads.
fn generate_edge_case_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let fill_byte = [0, 0xff][rng.usize(..2)];
    let byte = |_| match rng.u8(..10) {
        0 => rng.u8(..),
        1 => 0x80,
        2 => 0x7f,
        _ => fill_byte,
    };
    (0..len).map(byte).collect()
}

#[test]
fn result_is_independent_of_count_alignment_or_destination() {
    let rng = &mut Rng::with_seed(7);
    let pairs =
        Type::ALL.iter().flat_map(|datatype| Op::ALL.iter().map(move |op| (*op, *datatype)));
    for (op, datatype) in pairs.flat_map(|pair| [pair; 6]) {
        let Some(kernel) = kernel::find(op, datatype.element_kind()) else { continue };
        let element_size = datatype.element_kind().size();
        let (len, misalignment) = (element_size * rng.usize(200..400), rng.usize(..8));
        let (left, right) = (
            generate_edge_case_bytes(rng, misalignment + len),
            generate_edge_case_bytes(rng, misalignment + len),
        );
        let (mut expected, mut out_of_place) = (vec![0; len], vec![0; len]);
        let (mut in_place_left, mut in_place_right) = (left.clone(), right.clone());
        // SAFETY: every array has `len` bytes from the address passed.
        unsafe {
            let (a, b) = (left[misalignment..].as_ptr(), right[misalignment..].as_ptr());
            for offset in (0..len).step_by(element_size) {
                kernel(
                    a.add(offset),
                    b.add(offset),
                    expected.as_mut_ptr().add(offset),
                    element_size,
                );
            }
            kernel(a, b, out_of_place.as_mut_ptr(), len);
            let out = in_place_left[misalignment..].as_mut_ptr();
            kernel(out, b, out, len);
            let out = in_place_right[misalignment..].as_mut_ptr();
            kernel(a, out, out, len);
        }
        for result in
            [&out_of_place[..], &in_place_left[misalignment..], &in_place_right[misalignment..]]
        {
            assert!(result == expected, "{op:?} on {datatype:?}");
        }
    }
}

fn reduce<T: Copy>(op: Op, datatype: Type, left: T, mut right: T) -> T {
    let kernel = kernel::find(op, datatype.element_kind()).unwrap();
    let out = (&raw mut right).cast();
    // SAFETY: both values are whole elements.
    unsafe { kernel((&raw const left).cast(), out, out, size_of::<T>()) };
    right
}

#[test]
fn types_without_c_equivalent_reduce_correctly() {
    assert_eq!(reduce(Op::Prod, Type::Integer16, 3i128 << 70, -5), -15 << 70);
    // 1.5 and 2 give 3.5 and 3.
    assert_eq!(reduce(Op::Sum, Type::Real2, 0x3e00u16, 0x4000), 0x4300);
    assert_eq!(reduce(Op::Prod, Type::Bfloat16, 0x3fc0u16, 0x4000), 0x4040);
    let quad = |high: u128| high << 108;
    assert_eq!(reduce(Op::Sum, Type::Real16, quad(0x3fff8), quad(0x40000)), quad(0x4000c));
    assert_eq!(reduce(Op::Min, Type::Real16, quad(0x3fff8), quad(0x40000)), quad(0x3fff8));
}
