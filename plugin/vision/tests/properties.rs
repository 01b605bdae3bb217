//! Against naive references, and on any layout that a guest might claim. The guests' tests compare with NumPy.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use wasmedge_tract_vision::*;

#[derive(Debug)]
struct Values(Vec<usize>, Vec<f32>);

impl Tensor for Values {
    fn shape(&self) -> &[usize] {
        &self.0
    }

    fn read(&self, start: usize, values: &mut [f32]) {
        values.copy_from_slice(&self.1[start..][..values.len()]);
    }
}

fn tensor(shape: impl Strategy<Value = Vec<usize>>) -> impl Strategy<Value = Values> {
    let value = || prop_oneof![8 => -1f32..2.0, 1 => select(&[f32::NAN, f32::INFINITY, -1e30, 300.0][..])];
    shape.prop_flat_map(move |shape| {
        prop::collection::vec(value(), shape.iter().product::<usize>()).prop_map(move |all| Values(shape.clone(), all))
    })
}

fn batch_of_one(rank: usize) -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0usize..10, rank - 1).prop_map(|shape| [vec![1], shape].concat())
}

/// Boxes on whole cells, whose overlap can be counted.
fn objects() -> impl Strategy<Value = Vec<Object>> {
    let parts = (0u32..2, 1u8..9, [0u8..6, 0u8..6, 1u8..6, 1u8..6]);
    prop::collection::vec(parts, 0..30).prop_map(|all| {
        let object = |(candidate, (class, score, rect)): (usize, (u32, u8, [u8; 4]))| {
            let rect = rect.map(f32::from);
            Object {
                candidate,
                class,
                score: f32::from(score) / 8.0,
                rect,
                keypoints: vec![[rect[1], rect[0], 0.0, 1.0]],
            }
        };
        all.into_iter().enumerate().map(object).collect()
    })
}

fn counted_overlap(a: Rect, b: Rect) -> f32 {
    let covers = |[x, y, width, height]: Rect, cell: u8| {
        (x..x + width).contains(&f32::from(cell % 12)) && (y..y + height).contains(&f32::from(cell / 12))
    };
    let count = |test: fn(bool, bool) -> bool| (0..144).filter(|&cell| test(covers(a, cell), covers(b, cell))).count();
    count(|a, b| a && b) as f32 / count(|a, b| a || b) as f32
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn suppression_takes_the_best_and_removes_its_neighbours_in_turn(
        mut left in objects(),
        method in select(&[Method::Plain, Method::PerClass, Method::Weighted][..]),
        overlap in select(&[0.0, 0.25, 0.5, 1.0][..]),
        max_objects in 0usize..12,
    ) {
        let found = Suppression { method, overlap, max_objects }.apply(left.clone()).unwrap();
        left.sort_by(|a, b| b.score.total_cmp(&a.score));
        for object in &found {
            let best = left.remove(0);
            let is_same = |other: &mut Object| {
                counted_overlap(best.rect, other.rect) > overlap && (method != Method::PerClass || other.class == best.class)
            };
            let mut group: Vec<_> = left.extract_if(.., is_same).filter(|_| method == Method::Weighted).collect();
            prop_assert_eq!((object.candidate, object.class, object.score), (best.candidate, best.class, best.score));
            group.push(best);
            let sum = |part: &dyn Fn(&Object) -> f32| group.iter().map(|other| other.score * part(other)).sum::<f32>();
            for side in 0..4 {
                prop_assert!((object.rect[side] - sum(&|other| other.rect[side]) / sum(&|_| 1.0)).abs() < 1e-4);
            }
            prop_assert_eq!(object.keypoints[0], [object.rect[1], object.rect[0], 0.0, 1.0]);
        }
        prop_assert!(found.len() == max_objects || found.len() < max_objects && left.is_empty());
    }

    #[test]
    fn any_layout_is_refused_or_gives_finite_boxes_and_masks_of_their_size(
        (values, prototypes) in (tensor(batch_of_one(3)), tensor(batch_of_one(4))),
        [is_transposed, is_planar, may_be_normalized, has_log_sizes] in any::<[bool; 4]>(),
        [first_score, count, first_keypoint, keypoints, values_per_keypoint] in [0usize..6, 0..3, 0..6, 0..2, 1..4],
        kind in 0usize..3,
    ) {
        let head = Head {
            order: [BoxOrder::Xywh, BoxOrder::Yxhw, BoxOrder::Xyxy][kind],
            classes: [Classes::Scores(count), Classes::WithObjectness(count), Classes::Numbered][kind],
            activation: Activation::Unknown,
            scale: [8.0; 4],
            anchors: &[],
            may_be_normalized, has_log_sizes, first_score, first_keypoint, keypoints, values_per_keypoint,
        };
        let table = Table::new(&values, is_transposed).unwrap();
        let objects = head.candidates(table, table, 0.1, &mut |_| Ok(())).unwrap_or_default();
        for object in &objects {
            prop_assert!(object.score >= 0.1 && object.rect.iter().all(|at| at.is_finite()));
            prop_assert_eq!(object.keypoints.len(), keypoints);
        }
        let masks = Prototypes::new(&prototypes, is_planar).and_then(|all| all.masks(table, &objects, &mut |_| Ok(())));
        for mask in masks.unwrap_or_default() {
            prop_assert!(mask.probabilities.len() == mask.width * mask.height && !mask.probabilities.is_empty());
        }
    }

    #[test]
    fn any_points_and_heat_map_are_refused_or_read_within_their_tensors(
        (values, heat_map) in (tensor(batch_of_one(3)), tensor(batch_of_one(4))),
    ) {
        let count = heat_map.0[3];
        let fits = count > 0 && values.1.len() % count == 0 && values.1.len() >= 2 * count;
        let points = landmarks(&values, count, [1.0; 2], &mut |_| Ok(()));
        prop_assert_eq!(points.is_ok(), fits);
        if let Ok(mut points) = points {
            prop_assert!(refine(&mut points, &heat_map).is_ok() && refine(&mut points[1..], &heat_map).is_err());
        }
    }
}

#[test]
fn a_point_moves_to_the_heat_near_it_and_ignores_the_rest() {
    let mut logits = vec![-30.0; 16 * 16];
    [5 * 16 + 6, 5 * 16 + 7, 14 * 16].into_iter().for_each(|cell| logits[cell] = 30.0);
    let heat_map = Values(vec![1, 16, 16, 1], logits);
    for (from, to) in [([0.3, 0.3], [6.5 / 16.0, 5.0 / 16.0]), ([0.9, 0.1], [0.9, 0.1]), ([-0.5, 0.9], [-0.5, 0.9])] {
        let mut points = [[from[0], from[1], 0.0, 1.0]];
        refine(&mut points, &heat_map).unwrap();
        assert_eq!(points[0][..2], to);
    }
}

#[test]
fn only_the_best_candidates_go_on_and_their_memory_is_asked_for() {
    let rows = MAX_CANDIDATES + 10;
    let values = Values(vec![rows, 5], (0..rows).flat_map(|row| [0.5, 0.5, 0.1, 0.1, row as f32]).collect());
    let head = Head {
        order: BoxOrder::Xywh,
        scale: [1.0; 4],
        may_be_normalized: false,
        has_log_sizes: false,
        anchors: &[],
        first_score: 4,
        classes: Classes::Scores(1),
        activation: Activation::None,
        first_keypoint: 0,
        keypoints: 0,
        values_per_keypoint: 0,
    };
    let (table, mut asked) = (Table::new(&values, false).unwrap(), 0);
    let mut reserve = |bytes| {
        asked += bytes;
        Ok(())
    };
    let objects = head.candidates(table, table, 0.0, &mut reserve).unwrap();
    assert!(objects.len() == MAX_CANDIDATES && objects.iter().all(|object| object.score >= 10.0));
    assert!(asked > size_of_val(&objects[..]));
    assert!(head.candidates(table, table, 0.0, &mut |_| Err(Error::Limit("no room".into()))).is_err());
}
