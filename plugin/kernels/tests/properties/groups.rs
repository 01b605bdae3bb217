use crate::{check, data, seeded};
use proptest::prelude::*;
use wasmedge_tract_kernels::*;

/// The steps of a tensor of this shape whose axes lie in this order in memory.
fn steps(shape: [usize; 4], order: [usize; 4]) -> [usize; 4] {
    let position = |axis| order.iter().position(|&other| other == axis).unwrap();
    std::array::from_fn(|axis| order[position(axis) + 1..].iter().map(|&inner| shape[inner]).product())
}

fn naive_attention(attention: &Attention) -> Vec<f64> {
    let Attention { shape: [images, heads, rows, channels], depth, len, .. } = *attention;
    let mut expected = vec![0.0; images * heads * rows * channels];
    let targets = steps(attention.shape, if attention.joins_heads { [0, 2, 1, 3] } else { [0, 1, 2, 3] });
    for index in 0..images * heads * rows {
        let (image, head, query) = (index / rows / heads, index / rows % heads, index % rows);
        let place =
            |steps: [usize; 4], row, column| image * steps[0] + head * steps[1] + row * steps[2] + column * steps[3];
        let get = |of: &Heads, row: usize, column: usize| f64::from(of.values[place(of.steps, row, column)]);
        let weight = |key| {
            let score: f64 =
                (0..depth).map(|at| get(&attention.queries, query, at) * get(&attention.keys, at, key)).sum();
            (score * f64::from(attention.scale) + attention.mask.map_or(0.0, |mask| get(&mask, query, key))).exp()
        };
        let weights: Vec<f64> = (0..len).map(weight).collect();
        for channel in 0..channels {
            let sum: f64 = (0..len).map(|key| weights[key] * get(&attention.values, key, channel)).sum();
            expected[place(targets, query, channel)] = sum / weights.iter().sum::<f64>();
        }
    }
    expected
}

/// Each step's value as a whole table, with broadcast values written out.
fn naive_program(steps: &[Step], [rows, len]: [usize; 2], inputs: &[(&[f32], Extent)]) -> Vec<Vec<f64>> {
    let mut tables = Vec::<Vec<f64>>::new();
    let mut widths = Vec::new();
    for step in steps {
        let width = |&operand: &Operand| match operand {
            Operand::Input(at) => {
                if inputs[at].1.by_column {
                    len
                } else {
                    1
                }
            }
            Operand::Step(at) => widths[at],
        };
        let get = |operand, row: usize, column: usize| match operand {
            Operand::Step(at) => tables[at][row * len + column],
            Operand::Input(at) => {
                let (values, Extent { by_row, by_column }) = inputs[at];
                values[usize::from(by_row) * row * width(&operand) + usize::from(by_column) * column].into()
            }
        };
        let row_of = |x, row| (0..width(&x)).map(move |column| get(x, row, column));
        let value = |(row, column)| match *step {
            Step::Unary(_, x) => get(x, row, column).tanh(),
            Step::Binary(op, [a, b], _) => {
                let (a, b) = (get(a, row, column), get(b, row, column));
                if op == Binary::Sub { a - b } else { a * b }.clamp(-1.0, 1.0)
            }
            Step::Reduce(_, x) => row_of(x, row).fold(f64::MIN, f64::max),
            Step::Mean(x) => row_of(x, row).sum::<f64>() / width(&x) as f64,
        };
        let table = (0..rows * len).map(|at| value((at / len, at % len))).collect();
        widths.push(if step.reduces() { 1 } else { step.operands().iter().map(width).max().unwrap() });
        tables.push(table);
    }
    tables
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn attention_matches_its_definition(
        shape @ [images, heads, rows, channels] in (1..3usize, 1..4usize, prop_oneof![2 => 1..5usize, 3 => 5..30usize, 1 => 190..200usize], 1..70usize).prop_map(<[usize; 4]>::from),
        (depth, len, scale, joins_heads) in (prop_oneof![9 => 1..40usize, 1 => 130..140usize], prop_oneof![4 => 1..45usize, 1 => 130..150usize], -1.0..1f32, any::<bool>()),
        mut data in data(),
    ) {
        const ORDERS: [[usize; 4]; 4] = [[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2], [0, 3, 1, 2]];
        let operands = [([rows, depth], 2), ([depth, len], 4), ([len, channels], 4), ([rows, len], 2)].map(|([rows, columns], orders)| {
            (data.floats(images * heads * rows * columns), steps([images, heads, rows, columns], ORDERS[data.below(orders)]))
        });
        let mut operands = operands;
        // Each row of the mask may hide its end, as padding and causal masks do.
        if let Some(&hidden) = [-1e9, f32::NEG_INFINITY].get(data.below(3)) {
            let longest = 1 + data.below(len);
            operands[3].0.chunks_mut(len).for_each(|row| row[1 + data.below(longest)..].fill(hidden));
        }
        let [queries, keys, values, mask] = operands.each_ref().map(|(values, steps)| Heads { values, steps: *steps });
        let mask = [None, Some(mask), Some(Heads { steps: [0, 0, 0, 1], ..mask })][data.below(3)];
        let attention = Attention { shape, depth, len, queries, keys, values, scale, mask, joins_heads, is_coarse: false };
        let expected = naive_attention(&attention);
        check(&expected, |_| 1e-5, |context, output| attention.run(context, output));
        // An eighth of a step of the bytes that values from -1 to 1 would be rounded to.
        check(&expected, |_| 1e-3, |context, output| Attention { is_coarse: true, ..attention }.run(context, output));

        let short = Heads { values: &keys.values[1..], ..keys };
        let (context, output) = (&mut Context::new(Cpu::detect(), 1), &mut vec![0.0; shape.iter().product()]);
        let refused = Attention { keys: short, ..attention }.run(context, output);
        assert!(matches!(refused, Err(Error::Length { what: "keys", .. })));
    }

    #[test]
    fn a_row_program_matches_its_steps(rows in 0..150usize, len in 1..70usize, count in 1..=MAX_STEPS, mut data in data()) {
        let operands = [(true, true), (true, false), (false, true), (false, false)].map(|(by_row, by_column)| {
            (data.floats(if by_row { rows } else { 1 } * if by_column { len } else { 1 }), Extent { by_row, by_column })
        });
        let inputs = operands.each_ref().map(|(values, extent)| (&values[..], *extent));
        let step = |at: usize| {
            let [a, b] = [(); 2].map(|()| match data.below(at + inputs.len()) {
                step if step < at => Operand::Step(step),
                input => Operand::Input(input - at),
            });
            let binary = |op| Step::Binary(op, [a, b], Clamp { min: -1.0, max: 1.0 });
            let unary = [Step::Unary(Unary::Tanh, a), Step::Reduce(Reduce::Max, a), Step::Mean(a)][data.below(3)];
            [unary, binary(Binary::Sub), binary(Binary::Mul)][data.below(3)]
        };
        let steps: Vec<Step> = (0..count).map(step).collect();
        let (program, tables) = (RowProgram::new(&steps, [rows, len], &inputs.map(|(_, extent)| extent))?, naive_program(&steps, [rows, len], &inputs));
        let extent = |step| program.extent(Operand::Step(step));
        let wanted = (0..count).rev().filter(|&step| extent(step).by_row).step_by(3);
        let wanted = wanted.map(|step| (step, tables[step].iter().step_by(if extent(step).by_column { 1 } else { len })));
        let expected: Vec<f64> = wanted.clone().flat_map(|(_, values)| values.copied()).collect();
        let place = |end: &mut usize, (step, len): (usize, usize)| Some((step, std::mem::replace(end, *end + len)..*end));
        let outputs: Vec<_> = wanted.map(|(step, values)| (step, values.len())).scan(0, place).collect();
        check(&expected, |_| 1e-5, |context, output| program.run(context, &inputs.map(|(values, _)| values), &outputs, output));
    }
}

#[test]
fn a_query_that_sees_no_key_weighs_them_all() {
    let heads = |values, columns| Heads { values, steps: [0, 0, columns, 1] };
    let (queries, keys, values) = (heads(&[0.0; 2], 1), heads(&[0.0; 4], 4), heads(&[1.0, 2.0, 3.0, 6.0], 1));
    let mask = Some(heads(&[0.0, -1e9, -1e9, -1e9, -1e9, -1e9, -1e9, -1e9], 4));
    let attention = Attention {
        shape: [1, 1, 2, 1],
        depth: 1,
        len: 4,
        queries,
        keys,
        values,
        scale: 1.0,
        mask,
        joins_heads: false,
        is_coarse: false,
    };
    check(&[1.0, 3.0], |_| 1e-6, |context, output| attention.run(context, output));
}

/// One head of 8 queries over keys of one channel, whose score is the key itself.
fn coarse_attention<'a>(keys: &'a [f32], values: &'a [f32]) -> Attention<'a> {
    let [queries, keys, values] = [(&[1.0; 8][..], [0, 0, 1, 1]), (keys, [0, 0, 1, 1]), (values, [0, 0, 1, 1])]
        .map(|(values, steps)| Heads { values, steps });
    let (shape, len) = ([1, 1, 8, 1], keys.values.len());
    Attention {
        shape,
        depth: 1,
        len,
        queries,
        keys,
        values,
        scale: 1.0,
        mask: None,
        joins_heads: false,
        is_coarse: true,
    }
}

#[test]
fn coarse_attention_keeps_many_slight_weights_beside_a_large_one() {
    let (mut keys, mut values) = ([-11.5; 4000], [1.0; 4000]);
    (keys[0], values[0]) = (0.0, 0.0);
    let attention = coarse_attention(&keys, &values);
    check(&naive_attention(&attention), |_| 2e-3, |context, output| attention.run(context, output));
}

#[test]
fn coarse_attention_hides_no_nan() {
    let (plain, spoiled) = ([0.5; 3], [0.5, f32::NAN, 0.5]);
    for attention in [coarse_attention(&plain, &spoiled), coarse_attention(&spoiled, &plain)] {
        check(&[f64::NAN; 8], |_| 0.0, |context, output| attention.run(context, output));
    }
}

#[test]
fn coarse_attention_does_not_overflow_on_equal_weights_and_values() {
    check(&[-3.0; 8], |_| 1e-3, |context, output| coarse_attention(&[0.5; 300], &[-3.0; 300]).run(context, output));
}
