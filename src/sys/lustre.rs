//! Lustre's file layouts, through the client's ioctl and extended attribute.

use rustix::fs::OFlags;
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};
use std::ffi::c_long;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// `LL_IOC_LOV_SETSTRIPE`.
const SET_STRIPE: Opcode = opcode::write::<c_long>(b'f', 154);
/// `O_LOV_DELAY_CREATE`: the new file has no layout until one is set.
const DELAY_LAYOUT: OFlags = OFlags::NOCTTY.union(OFlags::ASYNC);
const MAX_LAYOUT_BYTES: usize = 64 << 10;

const PLAIN_MAGIC: u32 = 0x0bd1_0bd0;
const POOL_MAGIC: u32 = 0x0bd3_0bd0;
const COMPOSITE_MAGIC: u32 = 0x0bd6_0bd0;
const RAID0_PATTERN: u32 = 1;
/// A component that only reserves a range for its predecessor.
const EXTENSION_FLAG: u32 = 0x40;
const MAX_STRIPE_COUNT: usize = 2000;
/// The stripe count that selects every storage target.
pub const ALL_TARGETS: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Striping {
    pub stripe_size: usize,
    /// `None` if it is unknown, or differs between ranges of the file.
    pub stripe_count: Option<usize>,
}

/// `struct lov_user_md_v1`, without its array of objects.
#[repr(C)]
struct LayoutRequest {
    magic: u32,
    pattern: u32,
    object_id: [u32; 4],
    stripe_size: u32,
    stripe_count: u16,
    first_target: u16,
}

/// Creates an empty file that has no layout. Without [`set_striping`], it gets the default layout
/// when it is next opened for writing.
pub fn create_without_layout(path: &Path, permissions: u32) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(permissions);
    options.custom_flags(DELAY_LAYOUT.bits() as i32).open(path)
}

/// Zero selects the default `stripe_size` or `stripe_count`.
pub fn set_striping(file: &File, stripe_size: u32, stripe_count: u16) -> io::Result<()> {
    let mut request = LayoutRequest {
        magic: PLAIN_MAGIC,
        pattern: RAID0_PATTERN,
        object_id: [0; 4],
        stripe_size,
        stripe_count,
        first_target: u16::MAX,
    };
    // SAFETY: Lustre reads one header of this type, and writes it back without the objects.
    Ok(unsafe { ioctl(file, Updater::<SET_STRIPE, _>::new(&mut request)) }?)
}

/// `None` if the file has no layout with stripes.
pub fn get_striping(file: &File) -> Option<Striping> {
    let mut layout = vec![0; MAX_LAYOUT_BYTES];
    let len = rustix::fs::fgetxattr(file, c"lustre.lov", &mut layout[..]).ok()?;
    parse_layout(&layout[..len])
}

fn read_u32(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn read_u16(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A composite (progressive) layout has the stripe size of its last component.
fn parse_layout(layout: &[u8]) -> Option<Striping> {
    const HEADER_BYTES: usize = 32;
    const ENTRY_BYTES: usize = 48;
    if read_u32(layout, 0)? != COMPOSITE_MAGIC {
        return parse_plain_layout(layout);
    }
    let entries =
        layout.get(HEADER_BYTES..)?.chunks(ENTRY_BYTES).take(read_u16(layout, 14)?.into());
    let last = entries
        .rev()
        .find(|entry| read_u32(entry, 4).is_some_and(|flags| flags & EXTENSION_FLAG == 0))?;
    let striping = parse_plain_layout(layout.get(read_u32(last, 24)? as usize..)?)?;
    Some(Striping { stripe_count: None, ..striping })
}

fn parse_plain_layout(layout: &[u8]) -> Option<Striping> {
    let (stripe_size, stripe_count) = (read_u32(layout, 24)?, read_u16(layout, 28)?.into());
    ([PLAIN_MAGIC, POOL_MAGIC].contains(&read_u32(layout, 0)?) && stripe_size > 0).then_some(
        Striping {
            stripe_size: stripe_size as usize,
            stripe_count: (1..=MAX_STRIPE_COUNT).contains(&stripe_count).then_some(stripe_count),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode_words(words: &[&[u32]]) -> Vec<u8> {
        words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
    }

    fn make_plain_layout(stripe_size: u32, stripe_count: u32) -> [u32; 8] {
        [POOL_MAGIC, RAID0_PATTERN, 0, 0, 0, 0, stripe_size, stripe_count]
    }

    #[test]
    fn plain_layout_has_a_stripe_size_and_count() {
        let layout = encode_words(&[&make_plain_layout(1 << 20, 8)]);
        let expected = Striping { stripe_size: 1 << 20, stripe_count: Some(8) };
        assert_eq!(parse_layout(&layout), Some(expected));
        assert!((0..30).all(|len| parse_layout(&layout[..len]).is_none()));
    }

    #[test]
    fn composite_layout_has_the_stripe_size_of_its_last_data_component() {
        let make_entry = |flags, offset| [0, flags, 0, 0, 0, 0, offset, 32, 0, 0, 0, 0];
        let layout = encode_words(&[
            &[COMPOSITE_MAGIC, 272, 0, 3 << 16, 0, 0, 0, 0],
            &make_entry(0x10, 176),
            &make_entry(0, 208),
            &make_entry(EXTENSION_FLAG, 240),
            &make_plain_layout(1 << 20, 1),
            &make_plain_layout(4 << 20, 16),
            &make_plain_layout(1 << 16, 0),
        ]);
        let expected = Striping { stripe_size: 4 << 20, stripe_count: None };
        assert_eq!(parse_layout(&layout), Some(expected));
        assert!((0..238).all(|len| parse_layout(&layout[..len]).is_none()));
    }
}
