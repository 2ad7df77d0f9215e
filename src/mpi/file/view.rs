//! File views: the bytes of a file that are visible to a rank.
//!
//! The concatenation of the visible bytes is the view's *data*. Data offsets and file offsets are
//! below 2^63.

use super::agreement::{allgather_or_fail, require_equal, run_collective_step, run_on_root};
use super::datarep::Datarep;
use super::position::require_nonnegative;
use super::{File, Mode, hints};
use crate::datatype::{Datatype, Predefined};
use crate::info::Info;
use crate::{Class, Error, Mpi, Result};
use ferry_memory::layout::{Order, StridedBlock};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

pub struct View {
    displacement: usize,
    etype: Rc<Datatype>,
    filetype: Rc<Datatype>,
    pub datarep: Datarep,
    /// The size of an etype in the file, and at least 1.
    etype_size: usize,
    /// The filetype in the file's representation. Its copies tile the file.
    file_layout: Rc<Datatype>,
}

impl View {
    pub fn new_byte_view(mpi: &Mpi) -> Result<Rc<Self>> {
        let byte = Datatype::table(mpi).get(Predefined::Byte.handle(), "etype")?;
        Self::new(mpi, 0, &byte, &byte, Datarep::from_name(mpi, "native")?, true).map(Rc::new)
    }

    fn new(
        mpi: &Mpi,
        displacement: usize,
        etype: &Rc<Datatype>,
        filetype: &Rc<Datatype>,
        datarep: Datarep,
        is_writable: bool,
    ) -> Result<Self> {
        for (argument, datatype) in [("etype", etype), ("filetype", filetype)] {
            if !datatype.is_committed() {
                let rule = "call MPI_Type_commit first";
                return Err(Error::argument(Class::Type, argument, datatype, rule));
            }
        }
        let (etype_size, file_layout) = (
            datarep.to_file_datatype(mpi, etype)?.size(),
            datarep.to_file_datatype(mpi, filetype)?,
        );
        let reject = |class, rule| Err(Error::argument(class, "filetype", filetype, rule));
        // MPI_ERR_IO is the class that MPICH returns.
        match file_layout.order() {
            _ if !file_layout.size().is_multiple_of(etype_size) => {
                return reject(Class::Type, "it must consist of whole etypes");
            }
            _ if file_layout.size() > 0
                && (file_layout.true_lb() < 0 || file_layout.extent() < 0) =>
            {
                return reject(Class::Io, "its displacements and extent cannot be negative");
            }
            Order::Unordered => return reject(Class::Io, "its displacements cannot decrease"),
            Order::Overlapping if is_writable => {
                return reject(Class::Io, "its blocks may overlap only with MPI_MODE_RDONLY");
            }
            _ => {}
        }
        let (etype, filetype) = (etype.clone(), filetype.clone());
        Ok(Self {
            displacement,
            etype,
            filetype,
            datarep,
            etype_size: etype_size.max(1),
            file_layout,
        })
    }

    /// Converts `len` bytes of data to a count of etypes.
    pub fn count_etypes(&self, len: usize) -> Result<usize> {
        if len.is_multiple_of(self.etype_size) {
            return Ok(len / self.etype_size);
        }
        let message = format_args!(
            "count and datatype specify {len} bytes, but the view needs whole etypes of {} bytes",
            self.etype_size
        );
        Err(Error::new(Class::Type, message))
    }

    pub fn is_empty(&self) -> bool {
        self.file_layout.size() == 0
    }

    /// The range of `len` bytes of data that starts at etype `offset`.
    pub fn get_data_range(&self, offset: usize, len: usize) -> Result<Range<usize>> {
        if len == 0 {
            return Ok(0..0);
        }
        if self.is_empty() {
            return Err(Error::new(Class::Io, "the view's filetype is empty, so it has no data"));
        }
        let data = || {
            let start = offset.checked_mul(self.etype_size)?;
            let end = start.checked_add(len)?;
            let last_tile = ((end - 1) / self.file_layout.size())
                .checked_mul(self.file_layout.extent() as usize)?;
            let true_ub = (self.file_layout.true_lb() + self.file_layout.true_extent()) as usize;
            let file_end = last_tile.checked_add(self.displacement)?.checked_add(true_ub)?;
            isize::try_from(file_end.max(end)).ok().map(|_| start..end)
        };
        data().ok_or_else(|| {
            Error::argument(Class::Arg, "offset", offset, "file offsets must be below 2^63")
        })
    }

    /// The strided blocks of the file that contain `data`.
    pub fn iter_blocks(&self, data: Range<usize>) -> impl Iterator<Item = StridedBlock> {
        let blocks = self.file_layout.layout().iter_blocks(data);
        blocks.map(|block| StridedBlock { offset: block.offset + self.displacement, ..block })
    }

    /// Converts `data_offset` to a file offset.
    pub fn get_file_offset(&self, data_offset: usize) -> usize {
        self.iter_blocks(data_offset..data_offset + 1)
            .next()
            .expect("every data byte is in a block")
            .offset
    }

    /// Whether file offsets increase monotonically over `data`.
    pub fn is_ascending(&self, data: &Range<usize>) -> bool {
        let file_layout = &self.file_layout;
        let is_single_tile =
            || data.start / file_layout.size() == (data.end - 1) / file_layout.size();
        file_layout.order() == Order::Ascending
            && (file_layout.extent() >= file_layout.true_extent() || is_single_tile())
    }

    /// A file range that contains all of `data`, which must be nonempty.
    pub fn get_file_span(&self, data: &Range<usize>) -> Range<usize> {
        match self.is_ascending(data) {
            true => self.get_file_offset(data.start)..self.get_file_offset(data.end - 1) + 1,
            false => self.displacement..isize::MAX as usize,
        }
    }

    /// The mean length of a contiguous block, in bytes.
    pub fn mean_block_len(&self) -> usize {
        self.file_layout.layout().mean_run_length()
    }

    /// The prefix of `data` that lies before the file offset `limit`.
    pub fn clamp_to_file_offset(&self, data: Range<usize>, limit: usize) -> Range<usize> {
        let (mut low, mut high) = (data.start, data.end);
        while low < high {
            // Most accesses end before `limit`, so the binary search tests the last byte first.
            let middle = if high == data.end { high - 1 } else { low.midpoint(high) };
            if self.get_file_offset(middle) < limit { low = middle + 1 } else { high = middle }
        }
        data.start..low
    }

    /// The offset of the first etype that starts at the file offset `limit` or later.
    pub fn count_etypes_before(&self, limit: usize) -> usize {
        let available_bytes = limit.saturating_sub(self.displacement);
        let tile_count =
            available_bytes.checked_div(self.file_layout.extent() as usize).unwrap_or(0) + 1;
        let max_data_len =
            tile_count.saturating_mul(self.file_layout.size()).min(isize::MAX as usize);
        self.clamp_to_file_offset(0..max_data_len, limit).end.div_ceil(self.etype_size)
    }

    pub fn get_byte_offset(&self, offset: usize) -> Result<usize> {
        if self.is_empty() {
            return Ok(self.displacement);
        }
        Ok(self.get_file_offset(self.get_data_range(offset, 1)?.start))
    }
}

/// `None` is `MPI_DISPLACEMENT_CURRENT`.
pub fn set_view(
    mpi: &Mpi,
    file: &Rc<File>,
    displacement: Option<i64>,
    etype: &Rc<Datatype>,
    filetype: &Rc<Datatype>,
    datarep: &str,
    info: Option<&Rc<Info>>,
) -> Result<()> {
    let is_sequential = file.modes.contains(Mode::Sequential);
    let mut view = None;
    let mut prepare = || {
        if displacement.is_none() != is_sequential {
            let rule = "MPI_DISPLACEMENT_CURRENT and MPI_MODE_SEQUENTIAL require each other";
            return Err(Error::argument(Class::Arg, "disp", "not valid", rule));
        }
        let displacement = require_nonnegative("disp", displacement.unwrap_or(0))?;
        let (representation, is_writable) =
            (Datarep::from_name(mpi, datarep)?, !file.modes.contains(Mode::ReadOnly));
        view = Some(View::new(mpi, displacement, etype, filetype, representation, is_writable)?);
        Ok([FxBuildHasher.hash_one(datarep) as usize, file.shared_pointer.needs_reset().into()])
    };
    let shared_position = run_collective_step(mpi, &file.comm, async |context| {
        let gathered = allgather_or_fail(context, prepare()).await?;
        require_equal("datarep", gathered.iter().map(|[datarep, _]| datarep))?;
        if gathered.iter().all(|&[_, needs_reset]| needs_reset == 0) {
            return Ok(0);
        }
        run_on_root(context, || file.shared_pointer.update(|_| Ok(0))).await
    })?;
    file.shared_pointer.clear_modified();
    let mut view = view.expect("every rank has created its view");
    if is_sequential {
        view.displacement = file.view().get_byte_offset(shared_position)?;
    }
    file.view.replace(Rc::new(view));
    file.position.set(0);
    hints::set_info(mpi, file, info)
}

/// The displacement, the etype, the filetype and the name of the representation.
pub fn get_view(_: &Mpi, file: &Rc<File>) -> Result<(i64, Rc<Datatype>, Rc<Datatype>, String)> {
    let View { displacement, etype, filetype, datarep, .. } = &*file.view();
    Ok((*displacement as i64, etype.clone(), filetype.clone(), datarep.name().to_owned()))
}

pub fn get_type_extent(mpi: &Mpi, file: &Rc<File>, datatype: &Rc<Datatype>) -> Result<isize> {
    Ok(file.view().datarep.to_file_datatype(mpi, datatype)?.extent())
}
