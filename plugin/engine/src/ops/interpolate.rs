//! Resizing along any axes, with the conventions for where a pixel lies that ONNX has gathered.

use kernels::Sample;

use super::pool::through_floats;
use super::prelude::*;
use super::resample::{keys, weigh};
use super::resize::{Grid, between};

#[derive(Clone, Copy)]
pub(crate) enum Interpolation {
    Nearest(Nearest),
    Linear,
    /// With the parameter of Keys's family.
    Cubic(f32),
}

#[derive(Clone, Copy)]
pub(crate) enum Nearest {
    HalfDown,
    HalfUp,
    HalfEven,
    Down,
    Up,
    /// Down when enlarging, and up when shrinking.
    ByScale,
}

/// What is laid on what, when the new pixels are laid over the old ones.
#[derive(Clone, Copy)]
pub(crate) enum Placement {
    Centres,
    /// The same, with the middle of the whole kept in place if the new length was rounded.
    SymmetricCentres,
    /// The same, but a single new pixel lies on the first old one.
    CentresUnlessSingle,
    CentreToCorner,
    Corners,
    /// The first pixels, and the last ones.
    Ends,
    /// The first and last new pixels, on the ends of a region. `fill` is for what lies outside.
    Region {
        fill: f32,
    },
}

impl Interpolation {
    /// The pixels around a position, with their weights. A `stretch` above one widens the filter.
    pub(super) fn taps(self, position: f32, stretch: f32) -> impl Iterator<Item = (i64, f32)> + Clone {
        let (position, radius) = match self {
            Self::Nearest(rounding) => (rounding.apply(position, 1.0), 0.5),
            Self::Linear => (position, stretch),
            Self::Cubic(_) => (position, 2.0 * stretch),
        };
        let first = ((position - radius).floor() as i64).saturating_add(1);
        (first..first.saturating_add((2.0 * radius).ceil() as i64)).map(move |tap| {
            let distance = (tap as f32 - position).abs() / stretch;
            let weight = match self {
                Self::Nearest(_) => 1.0,
                Self::Linear => (1.0 - distance).max(0.0),
                Self::Cubic(a) => keys(distance.min(2.0), a),
            };
            (tap, weight)
        })
    }
}

impl Nearest {
    fn apply(self, position: f32, scale: f32) -> f32 {
        match self {
            Self::HalfDown => (position - 0.5).ceil(),
            Self::HalfUp => position.round(),
            Self::HalfEven => position.round_ties_even(),
            Self::Up => position.ceil(),
            Self::ByScale if scale < 1.0 => position.ceil(),
            Self::Down | Self::ByScale => position.floor(),
        }
    }
}

/// `(x, scales?, sizes?, region?)`, each with entries for `axes`. An empty list counts as absent.
pub(crate) struct Interpolate {
    pub filter: Interpolation,
    pub placement: Placement,
    pub axes: Vec<i64>,
    /// Picks one of the scales that the sizes imply, for all axes.
    pub common_scale: Option<fn(f32, f32) -> f32>,
    pub antialias: bool,
    /// Whether the taps beyond the edge are dropped. Otherwise they repeat it.
    pub excludes_outside: bool,
}

/// What happens to one axis.
#[derive(Clone, Copy)]
struct Zoom {
    from: usize,
    to: usize,
    scale: f32,
    region: [f32; 2],
}

impl Zoom {
    fn none(len: usize) -> Self {
        Self { from: len, to: len, scale: 1.0, region: [0.0, 1.0] }
    }

    fn is_none(&self) -> bool {
        (self.from, self.scale, self.region) == (self.to, 1.0, [0.0, 1.0])
    }
}

impl Op for Interpolate {
    fn eval(&self, cx: &mut Context, inputs: &mut Inputs) -> Result<Outputs> {
        let x = inputs.get(0)?;
        let zooms = self.zooms(cx, x, inputs)?;
        let shape: Shape = zooms.iter().map(|zoom| zoom.to).collect();
        if volume(&shape)? == 0 {
            return one(cx.arena.alloc(x.dtype(), &shape)?);
        }
        ensure!(!x.is_empty(), "an empty image cannot be resized");
        let mut changed = zooms.iter().enumerate().filter(|(_, zoom)| !zoom.is_none());
        let is_narrow = !self.antialias && !matches!(self.filter, Interpolation::Cubic(_));
        one(match zooms[..] {
            _ if !is_narrow || matches!(self.placement, Placement::Region { .. }) => through_floats(cx, x, |cx, x| {
                changed.try_fold(x.clone(), |x, (axis, zoom)| self.weighed(cx, &x, axis, zoom))
            })?,
            [images, rows, columns, channels] if images.is_none() && channels.is_none() => {
                self.on_grid(cx, x, [rows, columns])?
            }
            _ => changed.try_fold(x.clone(), |x, (axis, &zoom)| {
                let [outer, len, inner] = x.around(axis);
                let y = self.on_grid(cx, &x.clone().reshape(&[outer, len, 1, inner])?, [zoom, Zoom::none(1)])?;
                y.reshape(&resized(x.shape(), axis, zoom.to))
            })?,
        })
    }

    fn is_traceable(&self) -> bool {
        true
    }
}

impl Interpolate {
    fn zooms(&self, cx: &Context, x: &Tensor, inputs: &Inputs) -> Result<TVec<Zoom>> {
        let given = |at: usize| inputs.optional(at).filter(|list| !list.is_empty());
        let floats = |list: &Tensor, count: usize| {
            ensure!(list.len() == count, "expected {count} numbers, got {list:?}");
            Ok(TVec::from(super::cast(cx, list, DType::F32)?.as_slice::<f32>()?))
        };
        let axes = self.axes.iter().map(|&named| axis(named, x.rank())).collect::<Result<Shape>>()?;
        let lengths = || axes.iter().map(|&axis| x.shape()[axis] as f32);
        let (scales, sizes): (TVec<f32>, TVec<i64>) = match (given(1), given(2)) {
            (_, Some(sizes)) => {
                let scales = floats(sizes, axes.len())?.into_iter().zip(lengths()).map(|(to, from)| to / from);
                match self.common_scale.and_then(|pick| scales.clone().reduce(pick)) {
                    Some(scale) => lengths().map(|from| (scale, (scale * from).round() as i64)).unzip(),
                    None => (scales.collect(), sizes.list()?),
                }
            }
            (Some(scales), None) => {
                let scales = floats(scales, axes.len())?;
                ensure!(scales.iter().all(|&scale| scale > 0.0), "the scales {scales:?} are not all positive");
                scales.into_iter().zip(lengths()).map(|(scale, from)| (scale, (scale * from) as i64)).unzip()
            }
            (None, None) => bail!("it needs scales or sizes"),
        };
        let region = given(3).filter(|_| matches!(self.placement, Placement::Region { .. }));
        let region = region.map(|region| floats(region, 2 * axes.len())).transpose()?;
        let mut zooms: TVec<_> = x.shape().iter().map(|&len| Zoom::none(len)).collect();
        for (at, &axis) in axes.iter().enumerate() {
            let region = region.as_ref().map_or([0.0, 1.0], |ends| [ends[at], ends[at + axes.len()]]);
            zooms[axis] = Zoom { to: size(sizes[at])?, scale: scales[at], region, ..zooms[axis] };
        }
        Ok(zooms)
    }

    /// Where a new pixel lies among the old ones. The arithmetic is ONNX Runtime's, which decides the ties.
    fn position(&self, at: usize, &Zoom { from, to, scale, region: [start, end] }: &Zoom) -> f32 {
        let [at, from, to] = [at, from, to].map(|count| count as f32);
        match self.placement {
            Placement::CentresUnlessSingle | Placement::Ends if to == 1.0 => 0.0,
            Placement::Centres | Placement::CentresUnlessSingle => (at + 0.5) / scale - 0.5,
            Placement::SymmetricCentres => from / 2.0 * (1.0 - to / (scale * from)) + (at + 0.5) / scale - 0.5,
            Placement::CentreToCorner => (at + 0.5) / scale,
            Placement::Corners => at / scale,
            Placement::Ends => at * (from - 1.0) / (to - 1.0),
            Placement::Region { .. } if to == 1.0 => 0.5 * (start + end) * (from - 1.0),
            Placement::Region { .. } => start * (from - 1.0) + at * (end - start) * (from - 1.0) / (to - 1.0),
        }
    }

    fn on_grid(&self, cx: &mut Context, x: &Tensor, zooms: [Zoom; 2]) -> Result<Tensor> {
        let memory = cx.arena.reserve((zooms[0].to + zooms[1].to) * size_of::<Sample>())?;
        let sample = |at: usize, zoom: &Zoom| match self.filter {
            _ if zoom.is_none() => Sample { low: at, high: at, weight: 0.0 },
            Interpolation::Nearest(rounding) => between(rounding.apply(self.position(at, zoom), zoom.scale), zoom.from),
            _ => between(self.position(at, zoom), zoom.from),
        };
        let [rows, columns] = zooms.map(|zoom| (0..zoom.to).map(|at| sample(at, &zoom)).collect());
        let grid = Grid { rows, columns, _memory: memory };
        if let Interpolation::Nearest(_) = self.filter { grid.nearest(cx, x) } else { grid.bilinear(cx, x) }
    }

    fn weighed(&self, cx: &Context, x: &Tensor, axis: usize, zoom: &Zoom) -> Result<Tensor> {
        let stretch = if self.antialias { zoom.scale.recip().max(1.0).min(2.0 * zoom.from as f32) } else { 1.0 };
        let mut y = weigh(cx, x, axis, zoom.to, &|at, add| {
            let taps = self.filter.taps(self.position(at, zoom), stretch);
            let taps = taps.filter(|(tap, _)| !self.excludes_outside || (0..zoom.from as i64).contains(tap));
            let total: f32 = taps.clone().map(|(_, weight)| weight).sum();
            taps.for_each(|(tap, weight)| add(tap, weight / total));
        })?;
        if let Placement::Region { fill } = self.placement {
            let is_outside = |at: usize| !(0.0..=(zoom.from - 1) as f32).contains(&self.position(at % zoom.to, zoom));
            let lines = y.as_mut_slice::<f32>()?.chunks_exact_mut(x.around(axis)[2]).enumerate();
            lines.filter(|&(at, _)| is_outside(at)).for_each(|(_, line)| line.fill(fill));
        }
        Ok(y)
    }
}
