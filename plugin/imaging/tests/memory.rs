//! At no moment does a call hold more memory than it has reserved. An allocator that counts is the judge.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use wasmedge_tract_imaging::{
    Canvas, Decoder, Element, Error, Filter, Fit, Limits, Options, Rect, Result, Size, Source, load,
};

static HELD: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);
static RESERVED: AtomicIsize = AtomicIsize::new(0);
/// The most that was ever held beyond what had been reserved by then.
static EXCESS: AtomicIsize = AtomicIsize::new(0);

/// For an error's message.
const SLACK: isize = 1 << 10;
const MIB: isize = 1 << 20;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work. `realloc` is left to copy, which is the worst that it may do.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let held = HELD.fetch_add(layout.size() as isize, Relaxed) + layout.size() as isize;
        PEAK.fetch_max(held, Relaxed);
        EXCESS.fetch_max(held - RESERVED.load(Relaxed), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

struct Usage {
    outcome: Result<()>,
    peak: isize,
    reserved: isize,
}

fn measure<T>(name: &str, max_bytes: isize, work: impl FnOnce(Limits) -> Result<T>) -> Usage {
    let reserve = |bytes: usize| {
        let grown = |total: isize| total.checked_add_unsigned(bytes).filter(|&total| total <= max_bytes);
        RESERVED.fetch_update(Relaxed, Relaxed, grown).map(drop).map_err(|_| "none is left".into())
    };
    [&HELD, &PEAK, &RESERVED, &EXCESS].iter().for_each(|count| count.store(0, Relaxed));
    let outcome = work(Limits { max_pixels: 128_000_000, reserve: &reserve }).map(drop);
    let [peak, reserved, excess] = [&PEAK, &RESERVED, &EXCESS].map(|count| count.load(Relaxed));
    assert!(excess <= SLACK, "{name} held {excess} bytes too many (peak {peak}, reserved {reserved})");
    Usage { outcome, peak, reserved }
}

fn shrink(name: &str, file: &[u8], max_bytes: isize) -> Usage {
    measure(name, max_bytes, |limits| load(Source::Encoded(file), &Options::new(Size::new(224, 224)), limits))
}

fn fixture(name: impl AsRef<Path>) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap()
}

fn files(folder: &str) -> Vec<(String, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(folder);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let images = paths.filter(|path| path.extension().is_some_and(|end| end != "rgb" && end != "black"));
    let mut files: Vec<_> =
        images.map(|path| (path.file_name().unwrap().display().to_string(), fixture(path))).collect();
    assert!(!files.is_empty());
    files.sort();
    files
}

fn position(file: &[u8], wanted: &[u8]) -> usize {
    file.windows(wanted.len()).position(|window| window == wanted).unwrap()
}

/// One test, because the counts are those of the whole process: a decoder may start threads.
#[test]
fn memory_is_reserved_before_it_is_taken() {
    every_format_and_path();
    small_files_of_large_images();
    bulky_metadata();
    many_prefix_codes();
    encoding();
}

fn every_format_and_path() {
    // In this lossless file's code, zeros say that each sample is like the last.
    let mut lossless = fixture("files/jpeg_lossless.jpg");
    let frame = position(&lossless, b"\xFF\xC3");
    lossless[frame + 5..frame + 9].copy_from_slice(&[2, 0, 3, 0]);
    lossless.truncate(position(&lossless, b"\xFF\xDA") + 14);
    lossless.extend([0].repeat(512 * 768 * 3 * 5 / 8).iter().chain(b"\xFF\xD9"));

    let folders = ["files", "orientations", "flat"].into_iter().flat_map(files);
    for (name, file) in folders.chain([("lossless".into(), lossless), ("dithered".into(), fixture("dithered.png"))]) {
        let own = Source::Encoded(&file).info(true, Limits::pixels(u64::MAX)).unwrap().size;
        let to = |width, height| Options::new(Size::new(width, height));
        let region = Some(Rect { x: -2.5, y: 1.5, width: own.width as f32 / 2.0 + 3.0, height: own.height as f32 });
        for options in [
            to(1, 1),
            to(64, 48),
            to(150, 110),
            to(700, 3),
            Options::new(own),
            Options { region, fit: Fit::Letterbox, element: Element::F32, ..to(500, 400) },
            Options { filter: Filter::PillowLanczos, ..to(300, 200) },
            Options { filter: Filter::Tf2Bilinear, element: Element::F32, ..to(900, 700) },
        ] {
            let name = format!("{name} to {}", options.size);
            let usage = measure(&name, isize::MAX, |limits| load(Source::Encoded(&file), &options, limits));
            usage.outcome.unwrap();
            // A bound that is far too high would refuse images that fit.
            assert!(usage.reserved <= 3 * usage.peak + 3 * MIB, "{name}: {} for {}", usage.reserved, usage.peak);
        }
        for channels in [0, 1, 4] {
            let decoder = Decoder::new(&file, channels, usize::MAX).unwrap();
            let decode = |limits: Limits| (limits.reserve)(decoder.memory()).map(|()| decoder.decode()).unwrap();
            measure(&name, isize::MAX, decode).outcome.unwrap();
            assert!(matches!(Decoder::new(&file, channels, decoder.memory() - 1), Err(Error::Memory { .. })));
        }
    }
}

fn small_files_of_large_images() {
    let patched = |name, mark: &[u8], offset, size: &[u8]| {
        let mut file = fixture(format!("files/{name}"));
        let at = position(&file, mark) + offset;
        file[at..at + size.len()].copy_from_slice(size);
        (name, file)
    };
    let ([high, low], vp8l) = (11_000u16.to_be_bytes(), (10_999u32 << 14 | 10_999).to_le_bytes());
    for (name, file) in [
        patched("jpeg_progressive.jpg", b"\xFF\xC2", 5, &[high, low, high, low]),
        patched("jpeg_lossless.jpg", b"\xFF\xC3", 5, &[high, low, high, low]),
        patched("webp_lossy.webp", b"VP8 ", 14, &[low, high, low, high]),
        patched("webp_exif_8.webp", b"VP8 ", 14, &[low, high, low, high]),
        patched("webp_animated.webp", b"VP8X", 12, &[low, high, 0, low, high, 0]),
        patched("bmp_palette.bmp", b"BM", 18, &[low, high, 0, 0, low, high, 0, 0]),
        patched("gif_still.gif", b"GIF", 6, &[low, high, low, high]),
        patched("gif_still.gif", b",\0\0\0\0\x1B\0", 5, &[low, high, low, high]),
        ("a blank WebP", webp(&[&[0x2F], &vp8l[..], &packed(&[&[(0, 3)], &BLANK_GROUP[..]].concat())].concat())),
    ] {
        let usage = shrink(name, &file, 64 * MIB);
        let message = usage.outcome.unwrap_err().to_string();
        assert!(message.starts_with("not enough memory to decode the ") && usage.peak < MIB, "{name}: {message}");
    }
}

fn bulky_metadata() {
    let (jpeg, png, gif) =
        (fixture("files/jpeg_420.jpg"), fixture("files/png_exif_6.png"), fixture("files/gif_still.gif"));
    let segment = |marker, body: &[u8]| [&[0xFF, marker], &(body.len() as u16 + 2).to_be_bytes(), body].concat();
    let inserted = |file: &[u8], at: usize, more: Vec<u8>| [&file[..at], &more, &file[at..]].concat();
    let exif = segment(0xE1, &[&b"Exif\0\0"[..], &[0; 60_000]].concat()).repeat(65);
    let profile = segment(0xE2, b"ICC_PROFILE\0\x01\x01x").repeat(66_000);
    let progressive = fixture("files/jpeg_progressive.jpg");
    let last_scan = progressive.windows(2).rposition(|marker| marker == b"\xFF\xDA").unwrap();
    let chunk = [&(4 * MIB as u32 + 9).to_be_bytes()[..], b"eXIf", &[0].repeat(4 * MIB as usize + 13)].concat();
    let extension = [&b"!\xFF\x0BICCRGBG1012"[..], &[255].repeat(256 * 17_000), &[0]].concat();
    for (name, file) in [
        ("EXIF segments", inserted(&jpeg, 2, exif)),
        ("profile segments", inserted(&jpeg, 2, profile.clone())),
        ("segments between scans", inserted(&progressive, last_scan, profile)),
        ("an EXIF chunk", inserted(&png, 33, chunk)),
        ("a GIF profile", inserted(&gif, position(&gif, b",\0\0\0\0\x1B\0"), extension)),
    ] {
        shrink(name, &file, isize::MAX).outcome.unwrap();
        assert!(matches!(shrink(name, &file, 2 * MIB).outcome, Err(Error::Memory { .. })), "{name}");
    }
}

/// Five prefix codes whose only symbol is 0, as values with their widths in bits.
const BLANK_GROUP: [(u32, u32); 5] = [(1, 4); 5];

fn packed(fields: &[(u32, u32)]) -> Vec<u8> {
    let bits: Vec<_> = fields.iter().flat_map(|&(value, width)| (0..width).map(move |bit| value >> bit & 1)).collect();
    bits.chunks(8).map(|byte| byte.iter().rfold(0, |byte, &bit| byte << 1 | bit as u8)).collect()
}

fn webp(lossless: &[u8]) -> Vec<u8> {
    let chunk =
        |name: &[u8], body: &[u8]| [name, &(body.len() as u32).to_le_bytes(), body, &[0][..body.len() % 2]].concat();
    chunk(b"RIFF", &[b"WEBP", &chunk(b"VP8L", lossless)[..]].concat())
}

/// One pixel, whose entropy image asks for 4,096 groups of codes.
fn many_prefix_codes() {
    let only = |symbol: u32| (0b101 | symbol << 3, 11);
    let start = [(0x2F, 8), (0, 32), (0, 1), (1, 1), (11, 4), (1, 1), (0, 3), (0, 1), only(255), only(15)];
    // The one code length is 11, and 2,048 symbols have it.
    let green = [(0, 1), (11, 4), (0, 21), (0, 21), (1, 3), (1, 1), (5, 3), (2046, 12)];
    let groups = [&green[..], &BLANK_GROUP[1..]].concat().repeat(4096);
    let file = webp(&packed(&[&start[..], &BLANK_GROUP[2..], &groups, &[(0, 32)]].concat()));
    let usage = shrink("many groups", &file, isize::MAX);
    usage.outcome.unwrap();
    assert!(usage.peak > 16 * MIB, "the file no longer shows the danger");
    assert!(matches!(shrink("many groups", &file, 16 * MIB).outcome, Err(Error::Memory { .. })));
}

fn encoding() {
    for size in [Size::new(1, 1), Size::new(900, 700), Size::new(60_000, 9)] {
        let noise = |index: u64| (index.wrapping_mul(index).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8;
        let mut pixels: Vec<u8> = (0..size.pixels() * 3).map(noise).collect();
        let canvas = Canvas::new(&mut pixels, size).unwrap();
        for max_bytes in [isize::MAX, MIB] {
            for usage in [
                measure("a PNG", max_bytes, |limits| canvas.to_png(limits)),
                measure("a JPEG", max_bytes, |limits| canvas.to_jpeg(100, limits)),
            ] {
                match usage.outcome {
                    Err(Error::Memory { .. }) => assert!(max_bytes == MIB && size.width > 1),
                    outcome => assert!(outcome.is_ok() && (max_bytes > MIB || size.width == 1), "{outcome:?}"),
                }
            }
        }
    }
}
