/// The left edge, the top edge, the width and the height.
pub type Rect = [f32; 4];

/// `x`, `y`, `z`, and how likely it is to be in sight.
pub type Point = [f32; 4];

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Its place among the detector's candidates.
    pub candidate: usize,
    pub class: u32,
    pub score: f32,
    pub rect: Rect,
    pub keypoints: Vec<Point>,
}

impl Object {
    /// What a list of objects takes, with room for the copies that suppression makes.
    pub fn memory(objects: usize, keypoints: usize) -> usize {
        objects
            .saturating_mul(keypoints.saturating_mul(size_of::<Point>()).saturating_add(size_of::<Self>()))
            .saturating_mul(3)
    }

    /// Intersection over union. It is NaN for two boxes without area, and so passes no threshold.
    pub(crate) fn overlap(&self, other: &Self) -> f32 {
        let (a, b) = (self.rect, other.rect);
        let shared = |axis: usize| ((a[axis] + a[axis + 2]).min(b[axis] + b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
        let intersection = shared(0) * shared(1);
        intersection / (a[2] * a[3] + b[2] * b[3] - intersection)
    }
}
