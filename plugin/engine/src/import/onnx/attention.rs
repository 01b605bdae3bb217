//! Attention in its several spellings, and rotary embeddings.
//!
//! They all come down to the two products and the softmax that a rule fuses. Operands are `[batch, heads, rows, depth]`.

use super::control::{Turn, repeat};
use super::facts::Fact;
use super::indexing::write_rows;
use super::operator::signed;
use super::prelude::*;

const SWAP: [i64; 4] = [0, 2, 1, 3];

/// From `[batch, rows, heads * depth]`.
fn split_heads(op: &Operator, x: Wire, heads: i64) -> Result<Wire> {
    let [batch, rows, width] = op.dims(x)?;
    ensure!(width % heads == 0, "{width} channels do not make {heads} heads");
    Ok(shaped(
        op,
        op.transpose(op.reshape(x, &[batch, rows, heads, width / heads]), &SWAP),
        x,
        &[batch, heads, rows, width / heads],
    ))
}

/// Notes the shape of `y`, which has the type of `like`.
fn shaped(op: &Operator, y: Wire, like: Wire, shape: &[i64]) -> Wire {
    op.note(y, Fact::new(op.fact(like).dtype, Some(shape.iter().map(|&len| usize::try_from(len).ok()).collect())))
}

fn join_heads(op: &Operator, y: Wire, queries: Wire) -> Result<Wire> {
    let [batch, _, rows, _] = op.dims(queries)?;
    Ok(op.reshape(op.transpose(y, &SWAP), &[batch, rows, -1]))
}

/// New keys or values after the past ones, if there are any.
fn after(op: &Operator, past: Wire, new: Wire) -> Result<Wire> {
    if past == Wire::ABSENT {
        return Ok(new);
    }
    let [batch, heads, rows, depth] = op.dims(new)?;
    Ok(shaped(op, op.concat(&[past, new], 2), new, &[batch, heads, op.len(past, 2)? + rows, depth]))
}

/// What is added to a score: nothing where it is allowed.
fn penalty(op: &Operator, is_allowed: Wire, otherwise: f32, like: Wire) -> Result<Wire> {
    Ok(op.select(is_allowed, op.scalar(0, like)?, op.scalar(otherwise, like)?))
}

/// Lets each query see so many keys before and after its own position, which for the first is `offset`.
fn band(op: &Operator, queries: Wire, keys: Wire, offset: Wire, [before, after]: [Option<i64>; 2]) -> Result<Wire> {
    let own = op.add(op.unsqueeze(op.count_to(op.len(queries, 2)?), 1), offset);
    let ahead = op.sub(op.count_to(op.len(keys, 2)?), own);
    let limits = [(Binary::GreaterEqual, before.map(|count| -count)), (Binary::LessEqual, after)];
    let allowed = limits.into_iter().filter_map(|(test, limit)| Some(op.binary(test, ahead, op.integer(limit?))));
    let allowed = allowed.reduce(|a, b| op.binary(Binary::And, a, b));
    allowed.map_or(Ok(Wire::ABSENT), |allowed| penalty(op, allowed, f32::NEG_INFINITY, queries))
}

/// One integer for each item of the batch, to broadcast to the scores.
fn per_item(op: &Operator, values: Wire) -> Wire {
    op.reshape(op.cast(values, DType::I64), &[-1, 1, 1, 1])
}

/// The result, and the scores after each stage: scaled, capped, masked and normalised.
fn attend(op: &Operator, [queries, keys, values]: [Wire; 3], mask: Wire) -> Result<(Wire, [Wire; 4])> {
    let [_, heads, _, depth] = op.dims(queries)?;
    let shared = |x: Wire| {
        let [batch, own, rows, depth] = op.dims(x)?;
        ensure!(own > 0 && heads % own == 0, "{heads} heads cannot share {own}");
        let repeated = || {
            op.reshape(
                op.broadcast(op.unsqueeze(x, 2), &[batch, own, heads / own, rows, depth]),
                &[batch, heads, rows, depth],
            )
        };
        Ok(if own == heads { x } else { repeated() })
    };
    let scale =
        Some(op.real("scale", 0.0)).filter(|&scale| scale != 0.0).map_or((depth as f64).sqrt().recip(), f64::from);
    let scaled = op.mul(op.matmul(queries, shared(keys)?, true), op.scalar(scale, queries)?);
    let capped = match op.real("softcap", 0.0) {
        cap if cap > 0.0 => {
            op.mul(op.unary(Unary::Tanh, op.div(scaled, op.scalar(cap, queries)?)), op.scalar(cap, queries)?)
        }
        _ => scaled,
    };
    let masked = op.add(capped, mask);
    let weights = op.apply(Softmax { beta: 1.0 }, &[masked]);
    Ok((op.matmul(weights, shared(values)?, false), [scaled, capped, masked, weights]))
}

/// ONNX's own operator.
pub(super) fn standard(op: &Operator) -> Wires {
    let ([mut queries, mut keys, mut values], [.., mask, past_keys, past_values, lengths]) =
        (op.first()?, op.optionals::<7>());
    let is_joined = op.rank(queries)? == 3;
    if is_joined {
        let (heads, shared) = (op.count("q_num_heads")?, op.count("kv_num_heads")?);
        [queries, keys, values] =
            [split_heads(op, queries, heads)?, split_heads(op, keys, shared)?, split_heads(op, values, shared)?];
    }
    let (keys, values) = (after(op, past_keys, keys)?, after(op, past_values, values)?);
    let (rows, len, lowest) = (op.len(queries, 2)?, op.len(keys, 2)?, op.scalar(f32::NEG_INFINITY, queries)?);
    let mut bias = Wire::ABSENT;
    if op.has(3) {
        let given = if op.dtype(mask)? == DType::Bool {
            penalty(op, mask, f32::NEG_INFINITY, queries)?
        } else {
            op.cast(mask, op.dtype(queries)?)
        };
        let mut margins = vec![[0; 2]; op.rank(mask)?.max(1)];
        margins.last_mut().into_iter().for_each(|last| last[1] = (len - op.len(mask, -1).unwrap_or(len)).max(0));
        op.shape(mask)?;
        bias = op.pad(given, &margins, lowest);
    }
    let offset = match () {
        _ if op.has(4) => op.integer(op.len(past_keys, 2)?),
        _ if op.has(6) => op.sub(per_item(op, lengths), op.integer(rows)),
        _ => Wire::ABSENT,
    };
    let [before, ahead] =
        ["left_window_size", "right_window_size"].map(|name| Some(op.int(name, -1)).filter(|&count| count >= 0));
    bias = op.add(
        bias,
        band(op, queries, keys, offset, [before, if op.flag("is_causal", false) { Some(0) } else { ahead }])?,
    );
    if op.has(6) {
        let is_real = op.binary(Binary::Less, op.count_to(len), per_item(op, lengths));
        bias = op.add(bias, penalty(op, is_real, f32::NEG_INFINITY, queries)?);
    }
    let (mut y, mut stages) = attend(op, [queries, keys, values], bias)?;
    if op.has(3) || op.has(6) || before.is_some() {
        // A query that may see nothing gives zeros.
        let is_blind = op.binary(Binary::Equal, op.reduce(Reduction::Max, bias, &[-1]), lowest);
        let zero = op.scalar(0, queries)?;
        y = op.select(is_blind, zero, y);
        stages[3] = if op.wants(3) { op.select(is_blind, zero, stages[3]) } else { Wire::ABSENT };
    }
    let stage =
        stages.get(size(op.int("qk_matmul_output_mode", 0))?).ok_or_else(|| op.refusal("qk_matmul_output_mode"))?;
    let y = if is_joined { join_heads(op, y, queries)? } else { y };
    Ok(if op.wants(3) { tvec![y, keys, values, *stage] } else { tvec![y, keys, values] })
}

/// What ONNX Runtime's operators add to the scores, for a mask of lengths or of flags.
fn padding_bias(op: &Operator, queries: Wire, keys: Wire, mask: Wire, given: Wire) -> Result<Wire> {
    let ([batch, _, rows, _], len) = (op.dims(queries)?, op.len(keys, 2)?);
    let causal = op.flag("unidirectional", false).then_some(0);
    let bias = op.add(given, band(op, queries, keys, op.integer(len - rows), [None, causal])?);
    if mask == Wire::ABSENT {
        return Ok(bias);
    }
    let (position, part) =
        (op.count_to(len), |at: i64| per_item(op, op.cut(mask, 0, [at * batch, (at + 1) * batch, 1])));
    let is_allowed = match signed(&op.shape(mask)?)[..] {
        [count] if count == batch => op.binary(Binary::Less, position, part(0)),
        [count] if count == 2 * batch => op.binary(
            Binary::And,
            op.binary(Binary::Less, position, part(0)),
            op.binary(Binary::GreaterEqual, position, part(1)),
        ),
        [items, _] | [items, _, _] => {
            op.binary(Binary::Greater, op.reshape(op.cast(mask, DType::I64), &[items, 1, -1, len]), op.integer(0))
        }
        ref shape => bail!(Unsupported, "a mask of shape {shape:?}"),
    };
    Ok(op.add(bias, penalty(op, is_allowed, op.real("mask_filter_value", -10000.0), queries)?))
}

/// `(queries, keys, values, mask?, past?, bias?)`, of an operator that has projected them itself.
fn projected(op: &Operator) -> Wires {
    let ([queries, keys, values, mask, past, bias], heads) = (op.optionals(), op.count("num_heads")?);
    let extended = |new: Wire, at: i64| {
        let new = split_heads(op, new, heads)?;
        if !op.has(4) {
            return Ok(new);
        }
        let shape = op.dims::<5>(past)?;
        after(op, shaped(op, op.gather(past, op.integer(at), 0), past, &shape[1..]), new)
    };
    let (queries, keys, values) = (split_heads(op, queries, heads)?, extended(keys, 0)?, extended(values, 1)?);
    let (y, _) = attend(op, [queries, keys, values], padding_bias(op, queries, keys, mask, bias)?)?;
    let present = if op.wants(1) { op.apply(Stack { axis: 0 }, &[keys, values]) } else { Wire::ABSENT };
    Ok(tvec![join_heads(op, y, queries)?, present])
}

/// The columns of the joint weights that make queries, keys and values.
fn thirds(op: &Operator, weights: Wire) -> Result<[[i64; 3]; 3]> {
    op.without(&["do_rotary", "past_present_share_buffer"])?;
    let [first, second] = match *op.ints("qkv_hidden_sizes") {
        [first, second, _] => [size(first)? as i64, size(second)? as i64],
        _ => [op.len(weights, 1)? / 3; 2],
    };
    Ok([[0, first, 1], [first, first + second, 1], [first + second, i64::MAX, 1]])
}

fn columns(op: &Operator, x: Wire, span: [i64; 3]) -> Wire {
    if x == Wire::ABSENT { x } else { op.cut(x, -1, span) }
}

/// ONNX Runtime's `Attention`, which has the projections in it.
pub(super) fn with_weights(op: &Operator) -> Wires {
    let ([x, weights], [.., bias, mask, past, added]) = (op.first()?, op.optionals::<6>());
    let project = |span| op.add(op.matmul(x, columns(op, weights, span), false), columns(op, bias, span));
    let [queries, keys, values] = thirds(op, weights)?.map(project);
    op.on(&[queries, keys, values, mask, past, added], 2, projected)
}

pub(super) fn with_quantized_weights(op: &Operator) -> Wires {
    let [x, weights, bias, scale, weight_scale, mask, zero, weight_zero, past] = op.optionals();
    let part = |values: Wire, span| match values != Wire::ABSENT && volume(&op.shape(values)?)? > 1 {
        true => Ok::<_, crate::Error>(columns(op, values, span)),
        false => Ok(values),
    };
    let [queries, keys, values] = thirds(op, op.input(1)?)?.map(|span| {
        let operands = [x, columns(op, weights, span), zero, part(weight_zero, span)?];
        Ok::<_, crate::Error>(super::quantize::scaled_product(
            op,
            operands,
            [scale, part(weight_scale, span)?],
            columns(op, bias, span),
        ))
    });
    let results = op.on(&[queries?, keys?, values?, mask, past], 2, projected)?;
    op.note(results[0], Fact::ranked(Some(DType::F32), Some(3)));
    Ok(results)
}

pub(super) fn multi_head(op: &Operator) -> Wires {
    ensure!(op.has(1) && op.has(2) && !op.has(8) && !op.has(9), Unsupported, "packed operands, or a shared cache");
    let ([queries, keys, values, bias, mask, added, past_keys, past_values], heads) =
        (op.optionals(), op.count("num_heads")?);
    let width = op.len(queries, 2)?;
    // Keys and values that come in heads have their bias already.
    let biased = |x: Wire, start: i64, end: i64| match op.rank(x)? {
        4 => Ok(x),
        _ => split_heads(op, shaped(op, op.add(x, columns(op, bias, [start, end, 1])), x, &op.dims::<3>(x)?), heads),
    };
    let queries = biased(queries, 0, width)?;
    let keys = after(op, past_keys, biased(keys, width, 2 * width)?)?;
    let values = after(op, past_values, biased(values, 2 * width, i64::MAX)?)?;
    let (y, _) = attend(op, [queries, keys, values], padding_bias(op, queries, keys, mask, added)?)?;
    Ok(tvec![join_heads(op, y, queries)?, keys, values])
}

/// Causal attention with shared heads, over a cache that has room for each text of the batch to be of its own length.
pub(super) fn grouped(op: &Operator) -> Wires {
    op.without(&["qk_output", "kv_cache_bit_width"])?;
    ensure!(
        op.int("smooth_softmax", 0) <= 0 && (11..op.inputs.len()).all(|at| !op.has(at)),
        Unsupported,
        "a smooth softmax, sinks, norms or a quantised cache"
    );
    ensure!(
        op.flag("causal", true) && !op.flag("sliding_window_cache", false),
        Unsupported,
        "no causal mask, or a sliding cache"
    );
    let [x, keys, values, past_keys, past_values, last, total, cosines, sines, positions, added] = op.optionals();
    let (heads, shared, [batch, rows, width]) = (op.count("num_heads")?, op.count("kv_num_heads")?, op.dims(x)?);
    let depth = width / if op.has(1) { heads } else { heads + 2 * shared };
    let packed = |start: i64, count: i64| {
        shaped(op, op.cut(x, 2, [start * depth, (start + count) * depth, 1]), x, &[batch, rows, count * depth])
    };
    let [queries, keys, values] = if op.has(1) {
        [x, keys, values]
    } else {
        [packed(0, heads), packed(heads, shared), packed(heads + shared, shared)]
    };
    let [mut queries, mut keys, values] =
        [split_heads(op, queries, heads)?, split_heads(op, keys, shared)?, split_heads(op, values, shared)?];

    let (total, last) = (size(op.value(op.input(6).map(|_| total)?)?.integer()?)? as i64, per_item(op, last));
    let offset = if total == rows { op.integer(0) } else { op.sub(last, op.integer(rows - 1)) };
    if op.flag("do_rotary", false) {
        let own = op.add(op.reshape(offset, &[-1, 1]), op.count_to(rows));
        let positions = if op.has(9) && total != rows { positions } else { own };
        let angles = [cosines, sines].map(|table| op.unsqueeze(op.gather(table, positions, 0), 1));
        let turned = |x: Wire| rotate(op, x, angles, 2 * op.len(cosines, 1)?, op.flag("rotary_interleaved", false));
        (queries, keys) = (turned(queries)?, turned(keys)?);
    }
    let room = if op.has(3) { op.len(past_keys, 2)? } else { 0 };
    let cached = |past: Wire, new: Wire| {
        let shape = [batch, shared, total.max(room), depth];
        let cache = match past {
            Wire::ABSENT => op.broadcast(op.scalar(0, x)?, &shape),
            _ => op.pad(past, &[[0; 2], [0; 2], [0, shape[2] - room], [0; 2]], Wire::ABSENT),
        };
        write_rows(op, cache, new, offset, 2, None).map(|cache| shaped(op, cache, x, &shape))
    };
    let (keys, values) = (cached(past_keys, keys)?, cached(past_values, values)?);
    let [seen_keys, seen_values] =
        [keys, values].map(|x| shaped(op, op.cut(x, 2, [0, total, 1]), x, &[batch, shared, total, depth]));
    let window = Some(op.int("local_window_size", -1)).filter(|&len| len > 0).map(|len| len - 1);
    let bias = op.add(band(op, queries, seen_keys, offset, [window, Some(0)])?, added);
    let (y, _) = attend(op, [queries, seen_keys, seen_values], bias)?;
    Ok(tvec![join_heads(op, y, queries)?, keys, values])
}

/// Turns pairs among the first `len` channels by the angles whose cosines and sines are given.
fn rotate(op: &Operator, x: Wire, [cosines, sines]: [Wire; 2], len: i64, is_interleaved: bool) -> Result<Wire> {
    let shape = op.dims::<4>(x)?;
    ensure!(len % 2 == 0 && (0..=shape[3]).contains(&len), "{len} of {} channels cannot be rotated", shape[3]);
    let spans = if is_interleaved { [[0, len, 2], [1, len, 2]] } else { [[0, len / 2, 1], [len / 2, len, 1]] };
    let [a, b] = spans.map(|span| op.cut(x, 3, span));
    let pair = [op.sub(op.mul(a, cosines), op.mul(b, sines)), op.add(op.mul(a, sines), op.mul(b, cosines))];
    let turned = op
        .reshape(op.apply(Stack { axis: 3 + i64::from(is_interleaved) }, &pair), &[shape[0], shape[1], shape[2], len]);
    Ok(shaped(
        op,
        if len == shape[3] { turned } else { op.concat(&[turned, op.cut(x, 3, [len, i64::MAX, 1])], 3) },
        x,
        &shape,
    ))
}

/// `tables` and `positions` are positions among the inputs, which ONNX and ONNX Runtime order differently.
pub(super) fn rotary(op: &Operator, tables: usize, positions: usize) -> Wires {
    op.without(&["is_packed_batching"])?;
    ensure!(op.real("scale", 1.0) == 1.0, Unsupported, "a scale");
    let (x, tables, mut picks) = (op.input(0)?, [op.input(tables)?, op.input(tables + 1)?], op.optional(positions));
    let (shape, half) = (signed(&op.shape(x)?), op.len(tables[0], -1)?);
    let heads = || {
        if op.int("num_heads", 0) == 0 { Ok((op.len(x, 2)? / (2 * half).max(1)).max(1)) } else { op.count("num_heads") }
    };
    let parted = if shape.len() == 3 { split_heads(op, x, heads()?)? } else { x };
    if op.has(positions) && op.rank(picks)? < 2 {
        picks = op.add(op.reshape(picks, &[1, 1]), op.count_to(op.len(parted, 2)?));
    }
    let len = Some(op.int("rotary_embedding_dim", 0)).filter(|&len| len != 0).map_or_else(|| op.len(parted, 3), Ok)?;
    let angles = tables.map(|table| {
        op.cut(op.unsqueeze(if op.has(positions) { op.gather(table, picks, 0) } else { table }, 1), 3, [0, len / 2, 1])
    });
    let y = rotate(op, parted, angles, len, op.flag("interleaved", false))?;
    one(if shape.len() == 3 { join_heads(op, y, parted)? } else { y })
}

/// Attention as a recurrence over a matrix of keys by values, which may decay and be corrected.
pub(super) fn linear(op: &Operator) -> Wires {
    op.without(&["v_num_heads"])?;
    let (decays, corrects) = match op.text("update_rule", "gated_delta") {
        "linear" => (false, false),
        "gated" => (true, false),
        "delta" => (false, true),
        "gated_delta" => (true, true),
        _ => return Err(op.refusal("update_rule")),
    };
    ensure!((decays, corrects) == (op.has(4), op.has(5)), "its inputs do not suit its update_rule");
    // Each becomes `[time, batch, heads, rows, columns]`, so that a step is a few products of matrices.
    let steps = op.on(&op.inputs, 6, |op| {
        let ([queries, keys, values], [.., past, decay, rate]) = (op.first()?, op.optionals::<6>());
        let (heads, shared, [batch, len, width]) =
            (op.count("q_num_heads")?, op.count("kv_num_heads")?, op.dims(queries)?);
        let depth = width / heads;
        let parted = |x: Wire, [heads, rows, columns]: [i64; 3]| match x {
            Wire::ABSENT => x,
            _ => op.transpose(op.reshape(x, &[batch, len, heads, rows, columns]), &[1, 0, 2, 3, 4]),
        };
        let scale = Some(op.real("scale", 0.0)).filter(|&scale| scale != 0.0).unwrap_or((depth as f32).sqrt().recip());
        let zeros = op.broadcast(op.scalar(0, queries)?, &[batch, shared, depth, op.len(values, 2)? / shared]);
        Ok(tvec![
            parted(op.mul(queries, op.scalar(scale, queries)?), [shared, heads / shared, depth]),
            parted(keys, [shared, 1, depth]),
            parted(values, [shared, 1, -1]),
            if op.has(4) { parted(op.unary(Unary::Exp, decay), [shared, -1, 1]) } else { Wire::ABSENT },
            parted(rate, [-1, 1, 1]),
            if op.has(3) { past } else { zeros },
        ])
    })?;
    let count = op.gather(op.measure(steps[0]), op.integer(0), 0);
    let results =
        repeat(op, [count, Wire::ABSENT], &steps[5..], &steps[..5], |op, Turn { index, carried, shared, .. }| {
            let now = |at: usize| op.gather(shared[at], index, 0);
            let (key, state) = (now(1), if decays { op.mul(carried[0], now(3)) } else { carried[0] });
            let value = if corrects { op.mul(op.sub(now(2), op.matmul(key, state, false)), now(4)) } else { now(2) };
            let state = op.add(state, op.apply(MatMul { transpose_a: true, transpose_b: false }, &[key, value]));
            Ok(tvec![Wire::ABSENT, state, op.matmul(now(0), state, false)])
        })?;
    let shape = op.concat(&[op.cut(op.measure(op.input(0)?), 0, [0, 2, 1]), op.integers(&[-1])], 0);
    Ok(tvec![op.apply(Reshape, &[op.transpose(results[1], &[1, 0, 2, 3, 4]), shape]), results[0]])
}
