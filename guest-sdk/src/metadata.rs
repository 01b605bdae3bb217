//! What a model's file says about its use.

use crate::record::Record;
use crate::vision::{Anchors, BoxOrder, Head};
use crate::{Result, Session};

pub struct Metadata {
    /// Whether the first input has a mean and a deviation.
    pub has_normalization: bool,
    /// What Ultralytics exported it for, such as `detect`.
    pub task: Option<String>,
    /// The number of keypoints in such an export, and of values in each.
    pub keypoint_shape: Option<[usize; 2]>,
    /// What MediaPipe's tools have written.
    pub head: Option<Head>,
    /// The rate and the channels of the first input's sound, each 0 if it is not stated.
    pub audio: [u32; 2],
}

impl Metadata {
    pub fn of(session: &Session) -> Result<Self> {
        let answer = session.handle()?.metadata()?;
        let record = &mut Record(&answer);
        let (has_normalization, task) = (record.u32()? != 0, record.list(Record::text)?.pop());
        let sizes: Vec<usize> = record.list(Record::text)?.iter().filter_map(|size| size.parse().ok()).collect();
        let head = record.list(|record| read_head(record, session))?.pop();
        Ok(Self {
            has_normalization,
            task,
            keypoint_shape: sizes.try_into().ok(),
            head,
            audio: [record.u32()?, record.u32()?],
        })
    }
}

fn read_head(record: &mut Record, session: &Session) -> Result<Head> {
    let boxes = record.list(Record::u32)?.pop().map_or(0, |position| position as usize);
    let scores = usize::from(boxes == 0);
    let mut count = || record.u32().map(|count| count as usize);
    let [classes, first_keypoint, keypoints, values_per_keypoint] = [count()?, count()?, count()?, count()?];
    Ok(Head {
        order: BoxOrder::Yxhw,
        keypoints: first_keypoint..first_keypoint.saturating_add(keypoints.saturating_mul(values_per_keypoint)),
        values_per_keypoint,
        log_sizes: record.u32()? != 0,
        logits: Some(record.u32()? != 0),
        scale: record.floats()?,
        anchors: Anchors(record.items(16)?.as_chunks().0.as_chunks().0.to_vec()),
        ..Head::new(session.output_name(&boxes)?, session.output_name(&scores)?, 0..classes)
    })
}
