//! The streaming example, and the files that it reads.

use std::fs::{self, File};

use xtask::paths;

use crate::host::{Host, Outcome, hosts};

fn fixture(name: &str) -> Vec<u8> {
    fs::read(paths::root().join("plugin/engine/tests/stream/fixtures").join(name)).unwrap()
}

/// Streams a file through a model that returns each sample as it is.
fn echo(host: &Host, file: impl AsRef<[u8]>, args: &str) -> Outcome {
    host.write("model", fixture("identity.pb"));
    host.write("signal", file);
    host.example(&format!("events model signal --pulse 1 --time-axis 0 {args}"))
}

/// `size` is the one that it states, if not its own.
fn chunk(id: &[u8; 4], size: Option<u32>, body: &[u8]) -> Vec<u8> {
    [id, &size.unwrap_or(body.len() as u32).to_le_bytes()[..], body, &[0][..body.len() % 2]].concat()
}

fn fmt(format: u16, bits: u16, channels: u16, rate: u16, extension: &[u8]) -> Vec<u8> {
    let block = channels * bits / 8;
    let fields = [format, channels, rate, 0, rate * block, 0, block, bits].map(u16::to_le_bytes);
    chunk(b"fmt ", None, &[fields.as_flattened(), extension].concat())
}

fn riff(size: Option<u32>, chunks: &[&[u8]]) -> Vec<u8> {
    chunk(b"RIFF", size, &[b"WAVE", &chunks.concat()[..]].concat())
}

fn wav(format: u16, bits: u16, channels: u16, data: &[u8]) -> Vec<u8> {
    riff(None, &[&fmt(format, bits, channels, 100, &[]), &chunk(b"data", None, data), &chunk(b"LIST", None, b"INFO")])
}

#[test]
fn an_event_is_printed_when_a_class_rises_above_the_threshold() {
    for host in hosts() {
        let readings = "0.9,0.1\n0.8,0.7\n0.1,0.7\n0.65,0.2\n";
        assert_eq!(echo(&host, readings, "").text(), "1\tclass 0\t0.900\n2\tclass 1\t0.700\n4\tclass 0\t0.650\n");
        host.write("labels", "rest\nwave\n");
        assert_eq!(echo(&host, readings, "--labels labels --rate 50 --ignore rest").text(), "0.040\twave\t0.700\n");
        assert_eq!(echo(&host, readings, "--threshold 0.85").text(), "1\tclass 0\t0.900\n");
        echo(&host, "1,2,3\n", "--labels labels").assert_fails("2 labels for 3 scores");
        host.write("labels", "1 a\tb\x1b\n2 wave");
        assert_eq!(echo(&host, "0.9,0.1", "--labels labels").text(), "1\ta\\tb\\u{1b}\t0.900\n");
    }
}

#[test]
fn sound_on_standard_input_gives_literts_scores() {
    let expected: Vec<f32> =
        fixture("keywords.tflite.f32").as_chunks().0.iter().map(|v| f32::from_le_bytes(*v)).collect();
    for host in hosts() {
        host.write("model", fixture("keywords.tflite"));
        host.write("sound", fixture("chirp.wav"));
        let mut command = host.command();
        command.args(["--dir", ".:."]).arg(paths::examples().join("events.wasm"));
        command.args(
            "model --scores --hop 2 --mfcc 10 --frame-ms 30 --frame-hop-ms 20 --lowest 20 --highest 4000".split(' '),
        );
        let outcome = Outcome::of(command.stdin(File::open(host.folder.join("sound")).unwrap()));
        let (times, scores): (Vec<&str>, Vec<&str>) =
            outcome.text().lines().filter_map(|line| line.split_once('\t')).unzip();
        assert_eq!(times, ["0.130", "0.170", "0.210", "0.250"]);
        let scores: Vec<f32> = scores.iter().flat_map(|list| serde_json::from_str::<Vec<f32>>(list).unwrap()).collect();
        assert!(
            scores.iter().zip(&expected).all(|(score, expected)| (score - expected).abs() <= 3.5 / 256.0),
            "{scores:?}"
        );
    }
}

#[test]
fn wav_files_of_every_depth_run_from_minus_one_to_one() {
    let host = hosts().next().unwrap();
    for file in [
        wav(1, 8, 2, &[0, 192]),
        wav(1, 16, 2, &[0, 0x80, 0, 0x40]),
        wav(1, 24, 2, &[0, 0, 0x80, 0, 0, 0x40]),
        wav(1, 32, 2, &[0, 0, 0, 0x80, 0, 0, 0, 0x40]),
        wav(3, 32, 2, [-1f32, 0.5].map(f32::to_le_bytes).as_flattened()),
        wav(3, 64, 2, [-1f64, 0.5].map(f64::to_le_bytes).as_flattened()),
    ] {
        assert_eq!(echo(&host, file, "--scores").text(), "0.010\t[-1.0, 0.5]\n");
    }
    // The extremes of G.711.
    for (format, codes, level) in [(6, [0x2a, 0xaa], 32256.0f32), (7, [0x00, 0x80], 32124.0)] {
        let expected = format!("0.010\t{:?}\n", [-level / 32768.0, level / 32768.0]);
        assert_eq!(echo(&host, wav(format, 8, 2, &codes), "--scores").text(), expected);
    }
    echo(&host, wav(0x11, 4, 2, &[0; 4]), "").assert_fails("4-bit samples in format 0x0011");
    assert_eq!(echo(&host, [0, 0x40], "--scores --bare --scale 4").text(), "1\t[2.0]\n");
    echo(&host, wav(1, 8, 1, &[0; 2]), "--rate 16000").assert_fails("100 samples a second, not 16000");
    let mut padded = wav(1, 32, 1, &[0; 12]);
    padded[34] = 24;
    echo(&host, padded, "").assert_fails("pads its 24-bit samples");
    echo(&host, [0; 3], "--bare").assert_fails("in the middle of a sample");
}

#[test]
fn wav_files_are_read_as_recorders_write_them() {
    let host = hosts().next().unwrap();
    let (plain, samples) = (&fmt(1, 16, 2, 100, &[]), [0, 0x80, 0, 0x40]);
    let data = |size| chunk(b"data", size, &samples);
    let extensible = |bits, valid: u8| {
        fmt(
            0xfffe,
            bits,
            2,
            100,
            &[&[22, 0, valid, 0, 3, 0, 0, 0], &b"\x01\0\0\0\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71"[..]].concat(),
        )
    };
    let rf64 = |size: u64| {
        let sizes = chunk(b"ds64", None, &[[0, size, 0].map(u64::to_le_bytes).as_flattened(), &[0; 4]].concat());
        [b"RF64", &riff(Some(u32::MAX), &[&sizes, plain, &data(Some(u32::MAX))])[4..]].concat()
    };
    for file in [
        riff(None, &[plain, &chunk(b"iXML", None, b"<a></a>"), &data(None)]),
        riff(None, &[&chunk(b"JUNK", None, &[0; 100_001]), plain, &data(None), &chunk(b"id3 ", None, b"ID3")]),
        riff(Some(u32::MAX), &[plain, &data(Some(u32::MAX))]),
        riff(Some(0x7fff_f024), &[plain, &data(Some(0x7fff_f000))]),
        riff(Some(36), &[plain, &data(Some(0))]),
        riff(Some(0), &[plain, &data(Some(0))]),
        riff(None, &[&extensible(16, 12), &data(None)]),
        riff(None, &[&extensible(32, 24), &chunk(b"data", None, &[0, 0, 0, 0x80, 0, 0, 0, 0x40])]),
        rf64(4),
        rf64(0),
    ] {
        let start = file[..48].escape_ascii();
        assert_eq!(echo(&host, &file, "--scores").text(), "0.010\t[-1.0, 0.5]\n", "{start}");
    }
    echo(&host, wav(1, 16, 1, &[]), "").assert_fails("has no samples");
    echo(&host, riff(None, &[plain]), "").assert_fails("cannot read the WAV file's header");
}

#[test]
fn sound_does_not_pass_for_features() {
    let host = hosts().next().unwrap();
    let sound = |rate| riff(None, &[&fmt(1, 8, 1, rate, &[]), &chunk(b"data", None, &[192; 40])]);
    host.write("sound", sound(16_000));
    host.write("readings", sound(100));
    let events = |args: &str| host.example(&format!("events /models/flat.pb --hop 40 --scores {args}"));
    events("sound").assert_fails("pass --bands or --mfcc");
    events("sound --bare").assert_fails("pass --bands or --mfcc");
    assert_eq!(events("sound --waveform").text(), "0.003\t[0.5]\n");
    assert_eq!(events("readings").text(), "0.400\t[0.5]\n");

    host.write("stereo", riff(None, &[&fmt(1, 8, 2, 16_000, &[]), &chunk(b"data", None, &[0; 6])]));
    host.example("events /models/affine.tflite stereo --hop 1").assert_fails("the sound has 2 channels");
}

#[test]
fn tables_are_read_as_people_save_them() {
    let host = hosts().next().unwrap();
    let utf16: Vec<u8> = "\u{feff}x\ty\r\n0.5\t-2\r\n1.25\t4\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let tables: [(&[u8], &str); 23] = [
        (b"0.5,-2\n1.25,4", ""),
        (b"\xEF\xBB\xBF\"x\",\"y\"\r\n\"0.5\", -2 \r\n\r\n,\r\n1.25e0,+4,\r\n", ""),
        (b"Export 2 of 3\n# calibrated\n\nTime,x,y\ns,-,g\n0.00,0.5,-2\n0.01,1.25,4\n", ""),
        (b"Zeit;x (m/s\xB2);y\n01.02.2024 10:00;0,5;-2\n01.02.2024 10:01;1,25;4\n", ""),
        (b",x,y,activity\n0,0.5,-2,walk\n1,1.25,4,run\n", ""),
        (b"x,y\rg,g\r0.5,-2\rx,y\r1.25,4\r", ""),
        (b"  0.5   -2\n 1.25    4\n", ""),
        (b"x\ty\n0,5\t-2\n1,25\t4\n", "--decimal-comma"),
        (b"n,Y,X\n7,-2,0.5\n8,4,1.25\n", "--columns x,2"),
        (b"2024-02-01T10:00:00|0.5|\xE2\x88\x922\n2024-02-01T10:00:01|1.25|4\n", ""),
        (&utf16, ""),
        (b"# time,x,y\n100,0.5,-2\n101,1.25,4\n", ""),
        (b"# Run 7\n# t x y\n1.0e+02 5.0e-01 -2.0e+00\n1.01e+02 1.25e+00 4.0e+00\n", ""),
        (b"# time, y, x\n100 -2 0.5\n101 4 1.25\n", "--columns x,y"),
        (b"#Time,x,y\n100,0.5,-2\n# paused\n101,1.25,4\n", ""),
        (b"time,x,y\nNaN,0.5,-2\nabout 1,1.25,4\n", ""),
        (b"#,x,y\n1,0.5,-2\n2,1.25,4\n", ""),
        (b",0,1\n0,0.5,-2.0\n1,1.25,4.0\n", ""),
        (b"0,1\n0.5,-2.0\n1.25,4.0\n", "--header true"),
        (b"400,410\n0.5,-2\n1.25,4\n", "--header true"),
        (b"Unnamed: 0,x,y,label\n0,0.5,-2,1\n1,1.25,4,1\n", ""),
        (b",Values,Clock\nx,y,time\n0.5,-2,0\n1.25,4,1\n", ""),
        (b"\"x\",\"y\"\n\"1\",0.5,-2\n\"2\",1.25,4\n", "--columns 2,3"),
    ];
    for (table, args) in tables {
        let outcome = echo(&host, table, &format!("--scores {args}"));
        assert_eq!(outcome.text(), "1\t[0.5, -2.0]\n2\t[1.25, 4.0]\n", "{}", table.escape_ascii());
    }
    assert_eq!(echo(&host, "0,1,2\n0.5,1.0,2.0\n", "--scores").text(), "1\t[0.5, 1.0, 2.0]\n");
    assert_eq!(echo(&host, "0,1\n0,1\n", "--scores --header true").text(), "1\t[0.0, 1.0]\n");
    assert_eq!(echo(&host, "0,1\n0,1\n", "--scores --header false").text(), "1\t[0.0, 1.0]\n2\t[0.0, 1.0]\n");
    assert_eq!(echo(&host, "# sample values\n2,1\n1,1\n", "--scores").text(), "1\t[2.0, 1.0]\n2\t[1.0, 1.0]\n");
}

#[test]
fn a_table_that_cannot_be_read_for_certain_is_refused() {
    let host = hosts().next().unwrap();
    for (table, mention) in [
        ("", "no numbers"),
        ("x,y\n1,2\n3,\n5,6\n", "line 3, column 2: \"\" is not a plain number"),
        ("x,y\n1,n/a\n3,4\n5,6\n", "line 2, column 2: \"n/a\""),
        ("x,y\r\n1,2\r\n3,4\r\n\r\n#N/A,6\r\n", "line 5, column 1"),
        ("x\ty\n1,5\t2\n3,5\t4\n", "--decimal-comma"),
        ("x\n1,5\n3,5\n", "--decimal-comma"),
        ("x;y\n1,5;2\n1.234;4\n", "thousands separators"),
        ("at,x\n10:00,?\n10:01,2\n10:02,3\n", "line 2, column 2"),
        ("at,x\n10:00,1\n10:01,2\nTotal,3\n", "line 4 starts with \"Total\""),
        ("x,y\n1,2\n3,4\n1,234.5,6\n", "line 4 has 3 cells"),
        ("time,x\n0,1\n1,2\nTotal,3\n", "line 4 starts with \"Total\""),
        ("0,1,2\n3,4,5\n", "pass --header false or --header true"),
        ("x,y\n1,0.5,2\n2,0.5,2\n", "no name for the column that numbers the rows"),
        ("x,y,z\n1,,3\n1,,3\n1,2,3\n", "line 4, column 2: \"2\" is in a column that is mostly empty"),
        ("x,y\n#DIV/0!,2\n3,4\n5,6\n", "line 2, column 1"),
    ] {
        echo(&host, table, "").assert_fails(mention);
    }
    echo(&host, "x,y\n1,2\n", "--columns z").assert_fails("no column \"z\"");
}
