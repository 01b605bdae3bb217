use proptest::prelude::*;
use wasmedge_tract_imaging::{Canvas, Color, Grid, Rect};

use super::*;

const RED: Color = [255, 0, 0, 255];
const GREEN: Color = [0, 255, 0, 255];

fn rect(x: f32, y: f32, width: f32, height: f32) -> Rect {
    Rect { x, y, width, height }
}

fn drawn(size: Size, draw: impl FnOnce(&mut Canvas) -> Result<()>) -> Vec<u8> {
    let mut pixels = vec![0; size.pixels() as usize * 3];
    draw(&mut Canvas::new(&mut pixels, size).unwrap()).unwrap();
    pixels
}

/// Rows of `R`, `G`, `.` for black and `+` for anything else.
fn sketch(width: u32, height: u32, draw: impl FnOnce(&mut Canvas) -> Result<()>) -> Vec<String> {
    let letter = |pixel: &[u8]| match pixel {
        [255, 0, 0] => 'R',
        [0, 255, 0] => 'G',
        [0, 0, 0] => '.',
        _ => '+',
    };
    drawn(Size::new(width, height), draw)
        .chunks(width as usize * 3)
        .map(|row| row.chunks(3).map(letter).collect())
        .collect()
}

#[test]
fn an_outline_lies_inside_its_box_and_is_clipped() {
    let rows = sketch(6, 5, |canvas| canvas.outline(rect(1.0, 1.0, 7.0, 4.0), 1.0, RED));
    assert_eq!(rows, ["......", ".RRRRR", ".R....", ".R....", ".RRRRR"]);
}

#[test]
fn a_translucent_outline_covers_its_corners_once() {
    let pixels = drawn(Size::new(2, 2), |canvas| canvas.outline(rect(0.0, 0.0, 2.0, 2.0), 5.0, [200, 100, 0, 51]));
    assert_eq!(pixels, [40, 20, 0].repeat(4));
}

#[test]
fn lines_and_dots_are_antialiased() {
    assert_eq!(sketch(5, 3, |canvas| canvas.line([1.5, 1.5], [3.5, 1.5], 1.0, RED)), [".....", ".RRR.", "....."]);
    assert_eq!(sketch(5, 3, |canvas| canvas.line([2.5, 1.5], [2.5, 1.5], 3.0, RED)), [".+R+.", ".RRR.", ".+R+."]);
}

#[test]
fn a_mask_is_stretched_smoothly_over_its_area() {
    let grid = Grid::new(&[0.0, 1.0], Size::new(2, 1)).unwrap();
    let pixels = drawn(Size::new(5, 1), |canvas| canvas.mask(grid, rect(0.0, 0.0, 4.0, 1.0), RED));
    assert_eq!(pixels.iter().step_by(3).collect::<Vec<_>>(), [&0, &64, &191, &255, &0]);
}

#[test]
fn classes_take_their_colours_from_the_palette() {
    let grid = Grid::new(&[1, 0, 2], Size::new(3, 1)).unwrap();
    assert_eq!(sketch(6, 1, |canvas| canvas.classes(grid, rect(0.0, 0.0, 6.0, 1.0), &[RED, GREEN])), ["GGRR.."]);
    assert!(Grid::new(&[0; 9], Size::new(2, 2)).unwrap_err().to_string().contains("a 2x2 mask has 4 values, not 9"));
}

#[test]
fn a_label_moves_into_the_picture() {
    let label = |corner, text| sketch(60, 30, |canvas| canvas.label(corner, 20.0, text, GREEN));
    let rows = label([-50.0, -50.0], "Hi");
    assert_eq!(rows, label([0.0, 20.0], "Hi"));
    assert!(rows[0].starts_with("GGGG") && rows[10].starts_with('G') && rows[10].contains('+'));
    assert_eq!(rows[20], ".".repeat(60));
    assert_ne!(rows, label([0.0, 20.0], "Ho"));
    assert_eq!(label([0.0, 20.0], "鳥"), label([0.0, 20.0], "?"));
}

#[test]
fn encoded_pictures_decode_to_the_canvas() {
    let original = fixture("files/png_rgb.rgb");
    let mut pixels = original.clone();
    let canvas = Canvas::new(&mut pixels, SCENE).unwrap();
    assert_eq!(full_size(&canvas.to_png(limits()).unwrap()).unwrap(), original);
    assert!(difference(&full_size(&canvas.to_jpeg(100, limits()).unwrap()).unwrap(), &original).0 < 1.0);
    assert!(canvas.to_jpeg(101, limits()).unwrap_err().to_string().contains("not 101"));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_transparent_shape_of_any_size_changes_nothing(
        numbers in prop::array::uniform5(prop_oneof![3 => -20.0..20f32, 1 => prop::num::f32::ANY]),
    ) {
        let [x, y, width, height, thickness] = numbers;
        let (area, clear) = (rect(x, y, width, height), [255, 255, 255, 0]);
        let grid = Grid::new(&numbers, Size::new(5, 1)).unwrap();
        let pixels = drawn(Size::new(9, 7), |canvas| {
            // Refusing a shape that is not finite is as good as clipping it.
            let _ = [
                canvas.outline(area, thickness, clear),
                canvas.line([x, y], [width, height], thickness, clear),
                canvas.mask(grid, area, clear),
                canvas.classes(Grid::new(&[0, 1], Size::new(1, 2))?, area, &[clear]),
                canvas.label([x, y], height, "black on black", clear),
            ];
            Ok(())
        });
        prop_assert_eq!(pixels, [0; 9 * 7 * 3]);
    }
}
