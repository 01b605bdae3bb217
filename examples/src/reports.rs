//! The reports that the tools share with `batch`.

use serde_json::{Value, json};
use wasmedge_tract_guest::imaging::{Canvas, Color, Rect};
use wasmedge_tract_guest::vision::{Object, Point};
use wasmedge_tract_guest::{Class, Result};

use crate::photos::{Report, color, rounded};

pub struct Classes(pub Vec<Class>);

impl Report for Classes {
    const KEY: &str = "classes";

    fn lines(&self) -> Vec<String> {
        self.0.iter().map(|class| format!("{class}\t{:.3}", class.score)).collect()
    }

    fn json(&self) -> Value {
        let class =
            |class: &Class| json!({ "label": class.label, "class": class.index, "score": rounded(class.score, 4) });
        self.0.iter().map(class).collect()
    }

    fn draw(&self, canvas: &mut Canvas) -> Result<()> {
        self.0.first().map_or(Ok(()), |best| canvas.label(0.0, 0.0, &format!("{best} {:.2}", best.score), Color::GREEN))
    }
}

pub struct Objects(pub Vec<Object>);

impl Report for Objects {
    const KEY: &str = "objects";

    fn lines(&self) -> Vec<String> {
        let line = |Object { class, rect: Rect { x, y, width, height }, .. }: &Object| {
            format!("{class}\t{:.3}\t{width:.0}x{height:.0} at {x:.0},{y:.0}", class.score)
        };
        self.0.iter().map(line).collect()
    }

    fn json(&self) -> Value {
        let point = |point: &Point| json!([rounded(point.x, 2), rounded(point.y, 2), rounded(point.visibility, 4)]);
        let object = |Object { class, rect, keypoints, .. }: &Object| {
            let rect = [rect.x, rect.y, rect.width, rect.height].map(|value| rounded(value, 2));
            let mut object =
                json!({ "label": class.label, "class": class.index, "score": rounded(class.score, 4), "box": rect });
            if !keypoints.is_empty() {
                object["keypoints"] = keypoints.iter().map(point).collect();
            }
            object
        };
        self.0.iter().map(object).collect()
    }

    fn draw(&self, canvas: &mut Canvas) -> Result<()> {
        for (index, Object { class, rect, keypoints, mask, .. }) in self.0.iter().enumerate().rev() {
            if let Some(mask) = mask {
                canvas.mask(
                    &mask.probabilities,
                    mask.width,
                    mask.height,
                    mask.area,
                    color(index + 1).with_alpha(150),
                )?;
            }
            canvas.outline(*rect, Color::GREEN)?;
            canvas.label(rect.x, rect.y, &format!("{class} {:.2}", class.score), Color::GREEN)?;
            for point in keypoints.iter().filter(|point| point.visibility >= 0.5) {
                canvas.dot(point.x, point.y, Color::RED)?;
            }
        }
        Ok(())
    }
}
