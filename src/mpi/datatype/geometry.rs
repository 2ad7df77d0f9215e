//! A datatype's byte layout and bounds. Operations return `None` on overflow.

use super::Predefined;
use ferry_memory::layout::Shape;

/// The rule that derives bounds from a type map. It must match the ABI that a binary was built for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bounds {
    /// Every constructor pads the extent, and a component's markers override components without
    /// any.
    Standard,
    /// Only a struct is padded, and markers apply only to the datatype that set them.
    Mpich,
}

#[derive(Clone, Default)]
pub struct Geometry {
    pub shape: Shape,
    limits: TypeMapBounds,
}

/// The extremes of a type map, from which the standard defines its bounds.
#[derive(Clone, Copy, Default)]
struct TypeMapBounds {
    data_start: Option<isize>,
    data_end: Option<isize>,
    /// The bounds of the components, which apply if there is no marker.
    lb: Option<isize>,
    ub: Option<isize>,
    lb_marker: Option<isize>,
    ub_marker: Option<isize>,
    alignment: usize,
}

impl TypeMapBounds {
    fn shifted(self, offset: isize) -> Option<Self> {
        let shift = |bound: Option<isize>| {
            bound.map_or(Some(None), |bound| bound.checked_add(offset).map(Some))
        };
        Some(Self {
            data_start: shift(self.data_start)?,
            data_end: shift(self.data_end)?,
            lb: shift(self.lb)?,
            ub: shift(self.ub)?,
            lb_marker: shift(self.lb_marker)?,
            ub_marker: shift(self.ub_marker)?,
            alignment: self.alignment,
        })
    }

    fn union(self, other: Self) -> Self {
        let min_bound = |a: Option<isize>, b| a.into_iter().chain(b).min();
        Self {
            data_start: min_bound(self.data_start, other.data_start),
            data_end: self.data_end.max(other.data_end),
            lb: min_bound(self.lb, other.lb),
            ub: self.ub.max(other.ub),
            lb_marker: min_bound(self.lb_marker, other.lb_marker),
            ub_marker: self.ub_marker.max(other.ub_marker),
            alignment: self.alignment.max(other.alignment),
        }
    }
}

/// Sizes are reported as `MPI_Count`, which is signed.
fn check_size_fits(size: usize) -> Option<usize> {
    isize::try_from(size).ok().map(|_| size)
}

impl Geometry {
    /// Of a predefined datatype that is not a pair.
    pub fn basic(basic_type: Predefined) -> Self {
        let size = basic_type.element_kind().size();
        let (start, end) = (size > 0).then_some((0, size as isize)).unzip();
        let limits = TypeMapBounds {
            data_start: start,
            data_end: end,
            lb: start,
            ub: end,
            lb_marker: (basic_type == Predefined::Lb).then_some(0),
            ub_marker: (basic_type == Predefined::Ub).then_some(0),
            alignment: basic_type.element_kind().scalar().map_or(0, |scalar| scalar.size()),
        };
        Self { shape: Shape::run(size), limits }
    }

    pub fn shifted(&self, offset: isize) -> Option<Self> {
        Some(Self { shape: self.shape.shifted(offset), limits: self.limits.shifted(offset)? })
    }

    /// `count` copies, each `stride` bytes after the one before.
    pub fn repeated(&self, count: usize, stride: isize) -> Option<Self> {
        let Some(last) = count.checked_sub(1) else { return Some(Self::default()) };
        check_size_fits(self.shape.size().checked_mul(count)?)?;
        let last = self.limits.shifted(stride.checked_mul(last.try_into().ok()?)?)?;
        Some(Self { shape: self.shape.repeated(count, stride), limits: self.limits.union(last) })
    }

    pub fn sequence(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let mut total = Some((0usize, TypeMapBounds::default()));
        let shape = Shape::sequence(parts.into_iter().map_while(|part| {
            total = total.zip(part.as_ref()).and_then(|((size, limits), part)| {
                Some((check_size_fits(size + part.shape.size())?, limits.union(part.limits)))
            });
            total.and(part).map(|part| part.shape)
        }));
        Some(Self { shape, limits: total?.1 })
    }

    pub fn resized(&self, lb: isize, extent: isize) -> Option<Self> {
        let (lb_marker, ub_marker) = (Some(lb), Some(lb.checked_add(extent)?));
        Some(Self {
            shape: self.shape.clone(),
            limits: TypeMapBounds { lb_marker, ub_marker, ..self.limits },
        })
    }

    /// Computes the final bounds of a datatype. Padding follows the rules for a C struct.
    pub fn finalize_bounds(mut self, bounds: Bounds, is_struct: bool) -> Option<Self> {
        let limits = &mut self.limits;
        (limits.lb, limits.ub) = (limits.lb_marker.or(limits.lb), limits.ub_marker.or(limits.ub));
        if let (Some(lb), Some(ub), None) = (limits.lb, limits.ub, limits.ub_marker)
            && (is_struct || bounds == Bounds::Standard)
        {
            let padding = lb.checked_sub(ub)?.rem_euclid(limits.alignment.max(1) as isize);
            limits.ub = Some(ub.checked_add(padding)?);
        }
        if bounds == Bounds::Mpich {
            (limits.lb_marker, limits.ub_marker) = (None, None);
        }
        Some(self)
    }

    /// The lower bound and the extent, after `finalize_bounds`.
    pub fn bounds(&self) -> Option<(isize, isize)> {
        let lb = self.limits.lb.unwrap_or(0);
        Some((lb, self.limits.ub.unwrap_or(0).checked_sub(lb)?))
    }

    /// The true lower bound and the true extent.
    pub fn true_bounds(&self) -> Option<(isize, isize)> {
        let start = self.limits.data_start.unwrap_or(0);
        Some((start, self.limits.data_end.unwrap_or(0).checked_sub(start)?))
    }
}
