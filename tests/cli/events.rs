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

fn wav(format: u16, bits: u16, channels: u16, data: &[u8]) -> Vec<u8> {
    let (len, block) = (data.len() as u32, channels * bits / 8);
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let pair = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
    let header = words(&[16, pair(format, channels), 100, 100 * u32::from(block), pair(block, bits)]);
    [b"RIFF", &words(&[36 + len])[..], b"WAVEfmt ", &header, b"data", &words(&[len]), data, b"LIST\0\0\0\0"].concat()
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
    ] {
        assert_eq!(echo(&host, file, "--scores").text(), "0.010\t[-1.0, 0.5]\n");
    }
    assert_eq!(echo(&host, [0, 0x40], "--scores --bare --scale 4").text(), "1\t[2.0]\n");
    echo(&host, wav(1, 8, 1, &[0; 2]), "--rate 16000").assert_fails("100 samples a second, not 16000");
    let mut padded = wav(1, 32, 1, &[0; 12]);
    padded[34] = 24;
    echo(&host, padded, "").assert_fails("pads its 24-bit samples");
    echo(&host, [0; 3], "--bare").assert_fails("in the middle of a sample");
}

#[test]
fn tables_are_read_as_people_save_them() {
    let host = hosts().next().unwrap();
    let utf16: Vec<u8> = "\u{feff}x\ty\r\n0.5\t-2\r\n1.25\t4\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let tables: [(&[u8], &str); 11] = [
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
    ];
    for (table, args) in tables {
        let outcome = echo(&host, table, &format!("--scores {args}"));
        assert_eq!(outcome.text(), "1\t[0.5, -2.0]\n2\t[1.25, 4.0]\n", "{}", table.escape_ascii());
    }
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
    ] {
        echo(&host, table, "").assert_fails(mention);
    }
    echo(&host, "x,y\n1,2\n", "--columns z").assert_fails("no column \"z\"");
}
