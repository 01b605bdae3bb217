//! Groups the products, the softmax and the transposes of each scaled dot-product attention.

use super::groups::{Feeders, make_adjacent};
use crate::graph::{Graph, Group, Node, Wire};
use crate::ops::{Arithmetic, Attention, Binary, Heads, MatMul, Softmax, Transpose};
use crate::tensor::DType;

pub(super) fn group_attention(graph: &mut Graph) {
    let (feeders, mut taken, mut found) = (Feeders::new(graph), vec![false; graph.nodes.len()], Vec::new());
    for (at, last) in graph.nodes.iter().enumerate().rev().filter(|(_, node)| node.guards.is_empty()) {
        let mut search = Search { feeders: &feeders, members: vec![at] };
        if let Some(attention) = search.attention(last)
            && !search.members.iter().any(|&member| taken[member])
        {
            search.members.iter().for_each(|&member| taken[member] = true);
            search.members.sort_unstable();
            let group = Group { len: search.members.len(), outputs: last.outputs.clone(), op: Box::new(attention) };
            found.push((search.members, group));
        }
    }
    make_adjacent(graph, found);
}

/// A walk from an attention's last node back to its first ones.
struct Search<'a> {
    feeders: &'a Feeders<'a>,
    members: Vec<usize>,
}

impl<'a> Search<'a> {
    fn take<T: crate::ops::Op>(&mut self, wire: Wire) -> Option<(&'a Node, &'a T)> {
        let (at, node, op) = self.feeders.of(wire)?;
        self.members.push(at);
        Some((node, op))
    }

    fn attention(&mut self, last: &'a Node) -> Option<Attention> {
        let joins_heads = self.order(last) == Some([0, 2, 1, 3]);
        let (mix, by_values) = if joins_heads { self.take(last.input(0))? } else { (last, last.op::<MatMul>()?) };
        let (softmax, &Softmax { beta }) = self.take(mix.input(0)).filter(|_| !by_values.transpose_a)?;
        let (masked, mask) = match self.arithmetic(softmax.input(0), Binary::Add) {
            Some([a, b]) if self.leads_to_product(a) => (a, Some(b)),
            Some([a, b]) => (b, Some(a)),
            None => (softmax.input(0), None),
        };
        let (scores, scale) = if let Some([a, b]) = self.arithmetic(masked, Binary::Mul) {
            self.number(b).map(|scale| (a, scale)).or_else(|| Some((b, self.number(a)?)))?
        } else if let Some([a, b]) = self.arithmetic(masked, Binary::Div) {
            (a, self.number(b)?.recip())
        } else {
            (masked, 1.0)
        };
        let (product, by_keys) = self.take::<MatMul>(scores).filter(|_| beta == 1.0 && scale.is_normal())?;
        Some(Attention {
            queries: self.heads(product.input(0), by_keys.transpose_a),
            keys: self.heads(product.input(1), by_keys.transpose_b),
            values: self.heads(mix.input(1), by_values.transpose_b),
            scale,
            mask,
            joins_heads,
        })
    }

    fn arithmetic(&mut self, wire: Wire, op: Binary) -> Option<[Wire; 2]> {
        self.feeders.of::<Arithmetic>(wire).filter(|(.., found)| found.op == op && found.clamp.is_none())?;
        self.take::<Arithmetic>(wire).map(|(node, _)| [node.input(0), node.input(1)])
    }

    /// Whether a wire holds the scores rather than the mask.
    fn leads_to_product(&self, wire: Wire) -> bool {
        let is_product = |wire: &Wire| self.feeders.of::<MatMul>(*wire).is_some();
        is_product(&wire)
            || self.feeders.of::<Arithmetic>(wire).is_some_and(|(_, node, _)| node.inputs.iter().any(is_product))
    }

    /// A constant that adds no axis to a matrix.
    fn number(&self, wire: Wire) -> Option<f32> {
        let constant = self.feeders.graph.constant(wire).filter(|x| x.dtype() == DType::F32 && x.rank() <= 2)?;
        Some(constant.number().ok()? as f32)
    }

    /// The order of a transpose of four axes.
    fn order(&self, node: &Node) -> Option<[usize; 4]> {
        node.op::<Transpose>()?;
        let order: [i64; 4] = self.feeders.graph.constant(node.input(1))?.list().ok()?[..].try_into().ok()?;
        (0..4).all(|axis| order.contains(&axis)).then(|| order.map(|axis| axis as usize))
    }

    fn heads(&mut self, wire: Wire, transposed: bool) -> Heads {
        let order = self.feeders.of::<Transpose>(wire).and_then(|(_, node, _)| self.order(node));
        let wire = order.and_then(|_| self.take::<Transpose>(wire)).map_or(wire, |(node, _)| node.input(0));
        Heads { wire, order, transposed }
    }
}
