use wasmedge_tract_imaging::{Channels, Element, Fit, Layout, Mapping, Normalization, Rect};

use super::*;

const PAIR: Size = Size::new(2, 1);

fn pair(options: Options) -> Vec<u8> {
    bytes(rgb_frame(&[255, 100, 0, 10, 20, 30], PAIR), &options)
}

#[test]
fn channels_and_layouts_order_the_values() {
    let plain = Options::new(PAIR);
    assert_eq!(pair(Options { channels: Channels::Bgr, ..plain }), [0, 100, 255, 30, 20, 10]);
    assert_eq!(pair(Options { layout: Layout::Chw, ..plain }), [255, 10, 100, 20, 0, 30]);
    assert_eq!(pair(Options { channels: Channels::Bgr, layout: Layout::Chw, ..plain }), [0, 30, 100, 20, 255, 10]);
    assert_eq!(pair(Options { channels: Channels::Gray, ..plain }), [135, 18]);
}

#[test]
fn normalisation_follows_the_order_of_the_output() {
    let normalization = Normalization { mean: [10.0, 20.0, 5.0], std: [2.0, 4.0, 5.0] };
    let options = Options { normalization, channels: Channels::Bgr, element: Element::F32, ..Options::new(PAIR) };
    assert_eq!(floats(&pair(options)), [-5.0, 20.0, 50.0, 10.0, 0.0, 1.0]);
}

#[test]
fn quantised_values_round_and_saturate() {
    let normalization = Normalization::uniform(100.0, 50.0).quantized(0.015, -5);
    let options = Options { normalization, element: Element::I8, ..Options::new(PAIR) };
    assert_eq!(pair(options), [127, -5, -128, -125, -112, -98].map(i8::cast_unsigned));
    assert_eq!(pair(Options { element: Element::U8, ..options }), [202, 0, 0, 0, 0, 0]);
}

#[test]
fn padding_is_normalised_and_mapped_outside_the_photo() {
    let options = Options {
        fit: Fit::Letterbox,
        padding: [3, 5, 7],
        layout: Layout::Chw,
        normalization: Normalization::uniform(1.0, 1.0),
        ..Options::new(Size::new(2, 3))
    };
    let (values, mapping) = load(rgb_frame(&[11, 21, 31, 41, 51, 61], PAIR), &options, limits()).unwrap();
    assert_eq!(values, [2, 2, 10, 40, 2, 2, 4, 4, 20, 50, 4, 4, 6, 6, 30, 60, 6, 6]);
    assert_eq!(mapping, Mapping { source: PAIR, area: Rect { x: 0.0, y: -1.0, width: 2.0, height: 3.0 } });
}
