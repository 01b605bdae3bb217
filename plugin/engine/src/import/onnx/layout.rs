//! ONNX's layers have their channels first, and our kernels have them last.
//!
//! A layer's result exists in both orders. Whatever can, reads the NHWC one and gives both again, so the transposes
//! between layers have no readers and are pruned. One-dimensional layers work on images of one row.

use super::facts::Fact;
use super::prelude::*;

/// A tensor, and where its axes lie in the wire that holds it.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub wire: Wire,
    /// The tensor's rank, if the wire is NHWC.
    planar_rank: Option<usize>,
}

impl View {
    pub fn is_moved(self) -> bool {
        self.planar_rank.is_some()
    }

    pub fn axis(self, named: i64) -> Result<i64> {
        Ok(match self.planar_rank {
            None => named,
            Some(3) => [0, 3, 2][axis(named, 3)?],
            Some(_) => [0, 3, 1, 2][axis(named, 4)?],
        })
    }

    pub fn axes(self, named: &[i64]) -> Result<Vec<i64>> {
        named.iter().map(|&named| self.axis(named)).collect()
    }

    /// A list with an entry for each of the tensor's axes, as one for the wire's.
    pub fn arrange<T: Copy>(self, list: &[T], neutral: T) -> Vec<T> {
        match (self.planar_rank, list) {
            (Some(3), &[n, c, w]) => vec![n, neutral, w, c],
            (Some(4), &[n, c, h, w]) => vec![n, h, w, c],
            _ => list.into(),
        }
    }

    /// A result that has the wire's order of axes, in the tensor's.
    pub fn result(self, op: &Operator, y: Wire) -> Wire {
        self.planar_rank.map_or(y, |rank| op.planar(y, rank))
    }
}

impl Operator<'_, '_> {
    /// NHWC if the tensor exists so.
    pub fn view(&self, x: Wire) -> View {
        let fact = self.fact(x);
        fact.pixels.map_or(View { wire: x, planar_rank: None }, |wire| View { wire, planar_rank: fact.rank() })
    }

    /// NHWC in any case, for a tensor of rank 3 or 4.
    pub fn pixels(&self, x: Wire, rank: usize) -> View {
        let fact = self.fact(x);
        let wire = fact.pixels.filter(|_| fact.rank() == Some(rank)).unwrap_or_else(|| match rank {
            3 => self.unsqueeze(self.transpose(x, &[0, 2, 1]), 1),
            _ => self.transpose(x, &[0, 2, 3, 1]),
        });
        if fact.rank() == Some(rank) {
            self.note(x, Fact { pixels: Some(wire), ..Fact::default() });
        }
        View { wire: self.note(wire, Fact::ranked(fact.dtype, Some(4))), planar_rank: Some(rank) }
    }

    fn planar(&self, y: Wire, rank: usize) -> Wire {
        let planar =
            if rank == 3 { self.transpose(self.squeeze(y, 1), &[0, 2, 1]) } else { self.transpose(y, &[0, 3, 1, 2]) };
        self.note(planar, Fact { pixels: Some(y), ..Fact::ranked(None, Some(rank)) })
    }

    /// A function that broadcasts its inputs and works element by element.
    pub fn pointwise<const N: usize>(
        &self,
        mut inputs: [Wire; N],
        function: impl FnOnce([Wire; N]) -> Result<Wire>,
    ) -> Result<Wire> {
        let facts = inputs.map(|x| self.fact(x));
        let ranks: [_; N] =
            std::array::from_fn(|at| if inputs[at] == Wire::ABSENT { Some(0) } else { facts[at].rank() });
        let is_single = |at: usize| self.known(inputs[at]).is_some_and(|x| x.len() == 1);
        let is_single: [_; N] = std::array::from_fn(is_single);
        // Rules look for plain numbers, which exporters often give axes of length one.
        let others = (0..N).filter(|&at| !is_single[at]).filter_map(|at| ranks[at]).max().unwrap_or(0);
        for at in (0..N).filter(|&at| is_single[at] && ranks[at].is_some_and(|rank| (1..=others).contains(&rank))) {
            inputs[at] = self.constant(self.value(inputs[at])?.reshape(&[])?);
        }
        let rank = ranks.iter().try_fold(0, |most, rank| Some(most.max((*rank)?)));
        let is_moved = |rank: &usize| facts.iter().any(|fact| fact.pixels.is_some() && fact.rank() == Some(*rank));
        let Some(rank) = rank.filter(is_moved) else { return function(inputs) };
        let moved = |x: Wire| match self.fact(x).rank().unwrap_or(0) {
            0 => x,
            own => {
                let padded = (own..rank).fold(x, |x, _| self.unsqueeze(x, 0));
                self.note(self.pixels(padded, rank).wire, Fact::new(self.fact(x).dtype, None))
            }
        };
        Ok(self.planar(function(inputs.map(moved))?, rank))
    }

    /// The same on the node's first inputs.
    pub fn map<const N: usize>(&self, function: impl FnOnce([Wire; N]) -> Result<Wire>) -> Wires {
        one(self.pointwise(self.first()?, function)?)
    }

    /// A function that works along the last axis, along another.
    pub fn along(&self, x: Wire, named: i64, function: impl FnOnce(Wire) -> Wires) -> Wires {
        let view = Some(self.view(x)).filter(|view| view.axis(named).ok() == Some(3) && view.is_moved());
        if let Some(view) = view {
            let wire = self.note(view.wire, Fact::new(self.fact(x).dtype, None));
            return Ok(function(wire)?.into_iter().map(|y| view.result(self, y)).collect());
        }
        if named == -1 {
            return function(x);
        }
        let rank = self.rank(x)?;
        let (along, last) = (axis(named, rank)? as i64, rank as i64 - 1);
        let there: Vec<_> = (0..=last).filter(|&at| at != along).chain([along]).collect();
        let back: Vec<_> = (0..along).chain([last]).chain(along..last).collect();
        let moved = self.note(self.transpose(x, &there), Fact::ranked(self.fact(x).dtype, Some(rank)));
        Ok(function(moved)?.into_iter().map(|y| self.transpose(y, &back)).collect())
    }
}
