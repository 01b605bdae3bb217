//! Decides where each buffer of a trace lives.

use std::ops::RangeInclusive;

use super::trace::{Buffer, Home, Place, Step};

const CACHE_LINE: usize = 64;

/// The memory that a part needs, besides its inputs.
#[derive(Default)]
pub(super) struct Footprint {
    pub slab: usize,
    /// The sizes of the buffers that outlive the part. They are held after its inputs.
    pub results: Vec<usize>,
    /// The inputs that a step changes in place.
    pub overwritten: Vec<usize>,
}

/// Rewrites the places in `steps` and `results` from the trace's buffers to the slab and to held tensors.
pub(super) fn assign(buffers: &[Buffer], inputs: usize, steps: &mut [Step], results: &mut [&mut Place]) -> Footprint {
    let mut lives = lifetimes(buffers.len(), steps, results);
    let (mut hosts, mut footprint) = (Vec::from_iter(0..buffers.len()), Footprint::default());
    for (at, step) in steps.iter_mut().enumerate() {
        if let (Some(base), Home::Buffer(output)) = (dying_base(step, at, buffers, &lives), step.output.home) {
            (step.base, hosts[output]) = (None, hosts[base]);
            lives[hosts[base]] = *lives[hosts[base]].start()..=*lives[output].end();
            footprint.overwritten.extend(buffers[base].input);
        }
    }
    let (mut homes, mut in_slab) = (vec![(Home::Slab, 0); buffers.len()], Vec::new());
    for (at, buffer) in buffers.iter().enumerate().filter(|&(at, _)| hosts[at] == at) {
        if let Some(input) = buffer.input {
            homes[at].0 = Home::Buffer(input);
        } else if *lives[at].end() == steps.len() {
            homes[at].0 = Home::Buffer(inputs + footprint.results.len());
            footprint.results.push(buffer.len);
        } else {
            in_slab.push(at);
        }
    }
    let blocks: Vec<_> = in_slab.iter().map(|&at| (buffers[at].len, lives[at].clone())).collect();
    for (at, offset) in in_slab.into_iter().zip(offsets(&blocks)) {
        homes[at].1 = offset;
        footprint.slab = footprint.slab.max(offset + buffers[at].len);
    }
    let places =
        steps.iter_mut().flat_map(|step| step.operands.iter_mut().chain(&mut step.base).chain([&mut step.output]));
    for place in places.chain(results.iter_mut().map(|place| &mut **place)) {
        if let Home::Buffer(buffer) = place.home {
            let (home, offset) = homes[hosts[buffer]];
            *place = Place { home, bytes: offset + place.bytes.start..offset + place.bytes.end };
        }
    }
    footprint
}

/// From the step that writes each buffer to the last that reads it. A result lives past the last step.
fn lifetimes(count: usize, steps: &[Step], results: &[&mut Place]) -> Vec<RangeInclusive<usize>> {
    let mut lives = vec![0..=0; count];
    let read = |lives: &mut [RangeInclusive<usize>], place: &Place, at: usize| {
        if let Home::Buffer(buffer) = place.home {
            lives[buffer] = *lives[buffer].start()..=at;
        }
    };
    for (at, step) in steps.iter().enumerate() {
        step.operands.iter().chain(&step.base).for_each(|place| read(&mut lives, place, at));
        if let Home::Buffer(buffer) = step.output.home {
            lives[buffer] = at..=at;
        }
    }
    results.iter().for_each(|place| read(&mut lives, place, steps.len()));
    lives
}

/// The buffer that a step can change in place: all of it is the base, and nothing else reads it from here on.
fn dying_base(step: &Step, at: usize, buffers: &[Buffer], lives: &[RangeInclusive<usize>]) -> Option<usize> {
    let Some(Place { home: home @ Home::Buffer(base), bytes }) = &step.base else { return None };
    let is_read = step.operands.iter().any(|operand| operand.home == *home);
    (bytes.len() == buffers[*base].len && *lives[*base].end() == at && !is_read).then_some(*base)
}

/// Offsets for blocks of these sizes and lifetimes, listed by their starts. The largest goes first, and each takes the
/// lowest gap among the blocks that live at the same time.
fn offsets(blocks: &[(usize, RangeInclusive<usize>)]) -> Vec<usize> {
    // Each pair that overlaps in time is listed under the block that is placed later.
    let rank = |at: usize| (std::cmp::Reverse(blocks[at].0), at);
    let (mut rivals, mut live) = (vec![Vec::<u32>::new(); blocks.len()], Vec::<usize>::new());
    for (at, (_, life)) in blocks.iter().enumerate() {
        live.retain(|&other| blocks[other].1.end() >= life.start());
        for &other in &live {
            let (first, second) = if rank(other) < rank(at) { (other, at) } else { (at, other) };
            rivals[second].push(first as u32);
        }
        live.push(at);
    }
    let (mut order, mut offsets) = (Vec::from_iter(0..blocks.len()), vec![0; blocks.len()]);
    order.sort_unstable_by_key(|&at| rank(at));
    for at in order {
        rivals[at].sort_unstable_by_key(|&other| offsets[other as usize]);
        for other in rivals[at].iter().map(|&other| other as usize) {
            if offsets[at] + blocks[at].0 <= offsets[other] {
                break;
            }
            offsets[at] = offsets[at].max((offsets[other] + blocks[other].0).next_multiple_of(CACHE_LINE));
        }
    }
    offsets
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_chain_needs_room_for_its_largest_pair() {
        let blocks: Vec<_> = (0..).zip([640, 1280, 1280, 320, 1920]).map(|(at, len)| (len, at..=at + 1)).collect();
        let ends = offsets(&blocks).into_iter().zip(&blocks).map(|(offset, (len, _))| offset + len);
        assert!(ends.max() <= Some(2560 + 320));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn blocks_that_live_together_never_overlap(sizes in prop::collection::vec((1..5000usize, 0..12usize), 0..60)) {
            let blocks: Vec<_> = (0..).zip(sizes).map(|(at, (len, span))| (len, at..=at + span)).collect();
            let offsets = offsets(&blocks);
            for (a, b) in (0..blocks.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
                let apart = offsets[a] + blocks[a].0 <= offsets[b] || offsets[b] + blocks[b].0 <= offsets[a];
                prop_assert!(offsets[b].is_multiple_of(CACHE_LINE) && (apart || blocks[a].1.end() < blocks[b].1.start()));
            }
        }
    }
}
