//! Fuses the products, the softmax and the transposes of a scaled dot-product attention.

use super::prelude::*;
use super::transposes::order_of;

pub(super) fn attention(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let mut search = Search { graph, members: Vec::new() };
    let mix = graph.is::<MatMul>().filter(|mix| !mix.op.transpose_a)?;
    let (operands, attention) = search.attention(mix)?;
    search.members.reverse();
    graph.fuse(&search.members, &operands, attention)
}

/// The same, with the transpose that joins the heads.
pub(super) fn joined_attention(_: &mut Context, graph: &Matcher) -> Option<Patch> {
    let join =
        graph.is::<Transpose>().filter(|join| order_of(graph, join).is_some_and(|order| *order == [0, 2, 1, 3]))?;
    let mut search = Search { graph, members: vec![join.node] };
    let (mixed, regrouping) = search.regrouping(join.input(0));
    let mix = graph.sole::<MatMul>(mixed).filter(|mix| !mix.op.transpose_a)?;
    let (operands, attention) = search.attention(mix)?;
    // A reshape here alone parts the rows of heads that share their keys.
    let is_regrouped = attention.between.iter().any(|step| matches!(step, Between::Reshape(_)));
    (regrouping.0.is_none() || is_regrouped).then_some(())?;
    search.members.reverse();
    graph.fuse(&search.members, &operands, Attention { joins_heads: Some(regrouping), ..attention })
}

/// A walk from an attention's last product back to its first nodes.
struct Search<'a> {
    graph: &'a Matcher<'a>,
    /// Each comes before the nodes that it reads.
    members: Vec<&'a Node>,
}

impl<'a> Search<'a> {
    fn take<T: Op>(&mut self, wire: Wire, suits: impl Fn(&T) -> bool) -> Option<Match<'a, T>> {
        self.graph.sole(wire).filter(|found| suits(found.op)).inspect(|found| self.members.push(found.node))
    }

    fn attention(&mut self, mix: Match<'a, MatMul>) -> Option<([Wire; 4], Attention)> {
        self.members.push(mix.node);
        let mut between = Vec::new();
        let weights = self.past_reshape(mix.input(0), &mut between);
        let softmax = self.take(weights, |softmax: &Softmax| softmax.beta == 1.0)?;
        let scores = self.past_reshape(softmax.input(0), &mut between);
        let (masked, mask) = match self.arithmetic(scores, Binary::Add) {
            Some([a, b]) if self.leads_to_product(a) => (a, b),
            Some([a, b]) => (b, a),
            None => (scores, Wire::ABSENT),
        };
        between.extend((mask != Wire::ABSENT).then_some(Between::Mask));
        let masked = self.past_reshape(masked, &mut between);
        let (scores, scale) = if let Some([a, b]) = self.arithmetic(masked, Binary::Mul) {
            self.number(b).map(|scale| (a, scale)).or_else(|| Some((b, self.number(a)?)))?
        } else if let Some([a, b]) = self.arithmetic(masked, Binary::Div) {
            (a, self.number(b)?.recip())
        } else {
            (masked, 1.0)
        };
        let scores = self.past_reshape(scores, &mut between);
        let product = self.take::<MatMul>(scores, |_| scale.is_normal())?;
        let [(queries, by_queries), (keys, by_keys), (values, by_values)] = [
            self.heads(product.input(0), product.op.transpose_a),
            self.heads(product.input(1), product.op.transpose_b),
            self.heads(mix.input(1), mix.op.transpose_b),
        ];
        let operands = [by_queries, by_keys, by_values];
        between.reverse();
        let is_coarse = [queries, keys, values].iter().all(|&wire| self.is_from_bytes(wire));
        Some(([queries, keys, values, mask], Attention { operands, scale, between, joins_heads: None, is_coarse }))
    }

    /// Whether a wire holds the result of a dynamic-range layer, perhaps rearranged or scaled.
    fn is_from_bytes(&self, wire: Wire) -> bool {
        let graph = self.graph;
        let earlier = |&wire: &Wire| {
            let scaling = graph.producer::<Arithmetic>(wire).filter(|found| graph.constant(found.input(1)).is_some());
            let moving = graph.producer::<Reshape>(wire).map(|found| found.node);
            let moving = moving.or(graph.producer::<Transpose>(wire).map(|found| found.node));
            Some(moving.or(scaling.map(|found| found.node))?.input(0))
        };
        let source = std::iter::successors(Some(wire), earlier).take(8).find_map(|wire| graph.producer::<Conv>(wire));
        source.is_some_and(|layer| matches!(layer.op.numerics, Numerics::Dynamic { grid: None, .. }))
    }

    fn regrouping(&mut self, wire: Wire) -> (Wire, Regrouping) {
        let wanted = self.graph.sole::<Reshape>(wire).and_then(|found| self.graph.list(found.input(1)));
        (self.take::<Reshape>(wire, |_| wanted.is_some()).map_or(wire, |found| found.input(0)), Regrouping(wanted))
    }

    fn past_reshape(&mut self, wire: Wire, between: &mut Vec<Between>) -> Wire {
        let (wire, regrouping) = self.regrouping(wire);
        between.extend(regrouping.0.is_some().then_some(Between::Reshape(regrouping)));
        wire
    }

    fn arithmetic(&mut self, wire: Wire, op: Binary) -> Option<[Wire; 2]> {
        let found = self.take(wire, |found: &Arithmetic| found.op == op && found.clamp.is_none())?;
        Some([found.input(0), found.input(1)])
    }

    /// Whether a wire holds the scores rather than the mask.
    fn leads_to_product(&self, wire: Wire) -> bool {
        let unshaped = |wire: Wire| self.graph.sole::<Reshape>(wire).map_or(wire, |found| found.input(0));
        let is_product = |wire: &Wire| self.graph.sole::<MatMul>(unshaped(*wire)).is_some();
        let scaling = self.graph.sole::<Arithmetic>(unshaped(wire));
        is_product(&wire) || scaling.is_some_and(|found| found.inputs.iter().any(is_product))
    }

    /// A constant that adds no axis to a matrix.
    fn number(&self, wire: Wire) -> Option<f32> {
        let constant = self.graph.constant(wire).filter(|x| x.dtype() == DType::F32 && x.rank() <= 2)?;
        Some(constant.number().ok()? as f32)
    }

    fn heads(&mut self, wire: Wire, transposed: bool) -> (Wire, Heads) {
        // Only a reshape that hides a transpose is worth taking in, and one to four axes would change the matrices.
        let hides_transpose = self.graph.sole::<Reshape>(wire).is_some_and(|found| {
            self.graph.sole::<Transpose>(found.input(0)).is_some()
                && self.graph.list(found.input(1)).is_some_and(|to| to.len() == 3)
        });
        let (wire, regrouping) = if hides_transpose { self.regrouping(wire) } else { (wire, Regrouping(None)) };
        let order =
            self.graph.sole::<Transpose>(wire).and_then(|found| order_of(self.graph, &found)?[..].try_into().ok());
        let wire = self.take::<Transpose>(wire, |_| order.is_some()).map_or(wire, |found| found.input(0));
        (wire, Heads { order, regrouping, transposed })
    }
}
