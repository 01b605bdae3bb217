//! A graph that takes picture files as strings, and gives the height, width and channels of each.

use guest_tests::read;
use wasmedge_tract_guest::imaging::{Canvas, Image, PixelFormat};
use wasmedge_tract_guest::{DataType, ErrorKind};

use crate::{assert_fails, open};

fn picture(width: u32, height: u32) -> Canvas {
    let levels = Vec::from_iter((0..width * height * 3).map(|at| (at * at) as u8));
    Canvas::new(&Image::raw(&levels, width, height, PixelFormat::Rgb)).unwrap()
}

#[test]
fn a_batch_holds_files_of_any_format_and_length() {
    let mut session = open("files.pb");
    let files = session.tensor_info("files").unwrap();
    assert_eq!((files.data_type, files.shape), (Some(DataType::U8), Some(vec![None, None])));
    let (small, large) = (picture(5, 2).to_jpeg(90).unwrap(), picture(64, 48).to_png().unwrap());
    session.set_input_strings("files", &[&small, &large]).unwrap();
    session.set_input_strings("file", &[&large]).unwrap();
    session.try_run().unwrap();
    assert_eq!(*session.output::<i32>("sizes").unwrap(), [2, 5, 3, 48, 64, 3]);
    assert_eq!(*session.output::<i32>("size").unwrap(), [48, 64, 3]);
}

#[test]
fn padding_does_not_complete_a_file_that_is_cut_short() {
    let (mut session, whole) = (open("files.pb"), picture(64, 48).to_jpeg(90).unwrap());
    session.request_output("sizes").unwrap();
    session.set_input_strings("files", &[&whole[..], &whole[..whole.len() * 3 / 4]]).unwrap();
    assert_fails(session.try_run(), ErrorKind::Run, "cut short");
}

#[test]
fn a_picture_that_claims_to_be_huge_is_refused() {
    let (mut session, mut file) = (open("files.pb"), picture(8, 8).to_jpeg(90).unwrap());
    let frame = file.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    file[frame + 5..frame + 9].fill(0x3F);
    session.request_output("size").unwrap();
    session.set_input_strings("file", &[file]).unwrap();
    assert_fails(session.try_run(), ErrorKind::Limit, "limit");
}

#[test]
fn upstream_feeds_one_string_by_its_type() {
    #[derive(Clone)]
    #[repr(transparent)]
    struct Text(u8);

    impl published_0_3::TensorType for Text {
        type InnerType = u8;

        fn val() -> u32 {
            7
        }

        fn zero() -> Self {
            Self(0)
        }
    }

    let file = Vec::from_iter(picture(5, 2).to_png().unwrap().into_iter().map(Text));
    let mut session = published_0_3::TFSession::new(read("files.pb"));
    session.add_input("file", &file, &[]).add_input("files", &file, &[1]).add_output("size").add_output("sizes").run();
    assert_eq!([session.get_output::<i32>("size"), session.get_output("sizes")], [[2, 5, 3]; 2]);
}
