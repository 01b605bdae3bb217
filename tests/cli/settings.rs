//! The host's settings and its log.

use std::time::Instant;

use xtask::guest;
use xtask::process::run as run_command;

use crate::host::{Host, hosts, model, models};
use crate::script::Value::{self, I32};
use crate::script::{Dump, LITE, Script, TF, words};

const CLASSIFY: &str = "classify /models/colors.tflite /models/flag.png";
const LIMIT: u32 = 10;

fn hosts_with(setting: &str, value: &str) -> impl Iterator<Item = Host> {
    hosts().map(move |host| host.with(&format!("WASMEDGE_TRACT_{setting}"), value))
}

/// Opens `graph.pb`, feeds one tensor of a TensorFlow type, and fetches another.
fn graph(script: &mut Script, input: &str, (dtype, shape, values): (u32, &[u32], &[u32]), output: &str) -> Value {
    let (file, input, output) = (script.span(model("graph.pb")), script.span(input), script.span(output));
    let session = script.create(TF, "create_session", &file);
    let (shape, values) =
        ([I32(dtype), I32(script.place(&words(shape))), I32(shape.len() as u32)], script.span(words(values)));
    script.call(TF, "tract_feed", &[&[session][..], &input, &shape, &values].concat());
    script.call(TF, "tract_fetch", &[&[session][..], &output].concat());
    session
}

fn endless_loop(script: &mut Script) -> Value {
    graph(script, "turns", (9, &[], &[u32::MAX, u32::MAX >> 1]), "count")
}

fn run(script: &mut Script, session: Value) -> u32 {
    script.call(TF, "tract_run", &[session, I32(0), I32(0), I32(0), I32(0)])
}

#[track_caller]
fn assert_logged(dump: &Dump, mention: &str) {
    assert!(dump.log.contains(mention), "{mention:?} is not in:\n{}", dump.log);
}

#[test]
fn an_error_that_the_guest_reports_is_not_logged_as_well() {
    for host in hosts() {
        assert_eq!(host.example(CLASSIFY).stderr, "");
        let stderr = host.example("inspect /models/flag.png").stderr;
        assert!(stderr.starts_with("Error: ") && stderr.lines().count() == 1, "{stderr}");
    }
}

#[test]
fn each_level_logs_its_failures_once() {
    let (mut script, stale) = (Script::default(), [I32(7)]);
    script.call(TF, "tract_upload_delete", &stale);
    script.call(LITE, "run_session", &stale);
    script.call(TF, "tract_log_last_error", &[]);
    script.call(TF, "tract_stream_delete", &stale);
    script.call(TF, "tract_log_last_error", &[]);
    script.call(TF, "tract_log_last_error", &[]);
    let all = ["tract_upload_delete", "run_session", "tract_stream_delete"];
    for host in hosts() {
        for (level, expected) in [("info", &all[..]), ("", &all[1..]), ("off", &[])] {
            let log = script.run_logging(&host, level).log;
            assert_eq!(Vec::from_iter(log.lines().filter_map(|line| line.split(": ").nth(1))), expected, "{log}");
        }
    }
}

#[test]
fn the_chaining_calls_return_no_error_and_so_keep_their_log() {
    run_command(guest::cargo("build").unwrap().args(["--package", "guest-tests", "--bin", "chain"])).unwrap();
    let chain = |host: &Host| host.run(&guest::artifacts().join("chain.wasm"), "").stderr;
    for host in hosts() {
        let log = chain(&host);
        let functions = Vec::from_iter(log.lines().filter_map(|line| line.split(": ").nth(1)));
        assert_eq!(functions, ["tract_session_create", "tract_feed"], "{log}");
        assert_eq!(chain(&host.with("WASMEDGE_TRACT_LOG", "off")), "");
    }
}

#[test]
fn a_name_cannot_forge_a_line_or_drive_the_terminal() {
    let mut script = Script::default();
    graph(&mut script, "x\nwasmedge-tract: forged\x1b[2J\u{9b}", (1, &[], &[0]), "y");
    for host in hosts() {
        let log = script.run(&host).log;
        let [_session, line] = Vec::from_iter(log.lines())[..] else { panic!("{log:?}") };
        assert!(line.contains("forged") && !line.contains(char::is_control), "{log:?}");
    }
}

#[test]
fn a_malformed_setting_is_named_and_the_default_serves() {
    for host in hosts_with("THREADS", "many") {
        let outcome = host.example(CLASSIFY);
        assert!(outcome.text().starts_with("green"));
        assert_eq!(outcome.stderr, "wasmedge-tract: WASMEDGE_TRACT_THREADS=many is ignored: expected 1 to 256\n");
    }
}

#[test]
fn the_threads_and_the_instruction_set_can_be_chosen() {
    for host in hosts_with("LOG", "info") {
        let outcome = host.with("WASMEDGE_TRACT_THREADS", "3").with("WASMEDGE_TRACT_CPU", "portable").example(CLASSIFY);
        let (start, end) =
            ("wasmedge-tract: session 0: a TensorFlow Lite model of ", "portable with up to 3 threads\n");
        assert!(outcome.text().starts_with("green"));
        assert!(outcome.stderr.starts_with(start) && outcome.stderr.ends_with(end), "{}", outcome.stderr);
    }
}

#[test]
fn a_profile_lists_the_layers() {
    for host in hosts_with("PROFILE", "1") {
        let stderr = host.example(CLASSIFY).stderr;
        assert!(stderr.contains("the mean of 1 runs") && stderr.contains("MEAN"), "{stderr}");
    }
}

#[test]
fn each_limit_on_a_file_refuses_it_by_name() {
    for (setting, value, mention) in [
        ("MAX_MODEL_BYTES", "1K", "WASMEDGE_TRACT_MAX_MODEL_BYTES"),
        ("MAX_MEMORY_BYTES", "1K", "memory limit of 1024 bytes"),
        ("MAX_IMAGE_PIXELS", "2000", "WASMEDGE_TRACT_MAX_IMAGE_PIXELS"),
        ("MAX_GRAPH_NODES", "1", "nodes"),
    ] {
        hosts_with(setting, value).for_each(|host| host.example(CLASSIFY).assert_fails(mention));
    }
}

#[test]
fn the_sessions_of_both_modules_share_one_limit() {
    let mut script = Script::default();
    let (graph, lite, out) =
        (script.span(model("graph.pb")), script.span(model("affine.tflite")), I32(script.place(&[0; 4])));
    let first = script.create(TF, "create_session", &graph);
    let open = |script: &mut Script| script.call(LITE, "create_session", &[lite[0], lite[1], out]);
    let (second, third) = (open(&mut script), open(&mut script));
    script.call(TF, "delete_session", &[first]);
    let fourth = open(&mut script);
    for host in hosts_with("MAX_SESSIONS", "2") {
        let dump = script.run(&host);
        assert_eq!([second, third, fourth].map(|result| dump.word(result)), [0, 4, 0]);
        assert_logged(&dump, "WASMEDGE_TRACT_MAX_SESSIONS");
    }
}

#[test]
fn a_huge_tensor_is_refused_before_it_is_allocated() {
    let mut script = Script::default();
    let results = [&[1 << 20, 1 << 20][..], &[u32::MAX >> 1; 3], &[2, 2]].map(|size| {
        let session = graph(&mut script, "size", (3, &[size.len() as u32], size), "ones");
        run(&mut script, session)
    });
    for host in hosts() {
        let dump = script.run(&host);
        assert_eq!(results.map(|result| dump.word(result)), [LIMIT, LIMIT, 0], "{}", dump.log);
    }
}

/// Three gibibytes are within the default limit, and beyond the cap that the tests put on the host.
#[test]
fn a_tensor_that_the_system_cannot_give_is_refused() {
    let mut script = Script::default();
    let results = [3 << 28, 4].map(|len| {
        let session = graph(&mut script, "size", (3, &[1], &[len]), "ones");
        run(&mut script, session)
    });
    for host in hosts() {
        let dump = script.run(&host);
        assert_eq!(results.map(|result| dump.word(result)), [LIMIT, 0], "{}", dump.log);
    }
}

#[test]
fn an_endless_loop_stops_at_the_deadline() {
    let mut script = Script::default();
    let session = endless_loop(&mut script);
    let result = run(&mut script, session);
    for host in hosts_with("MAX_RUN_SECONDS", "0.2") {
        let dump = script.run(&host);
        assert_eq!(dump.word(result), LIMIT);
        assert_logged(&dump, "time");
    }
}

#[test]
fn background_runs_are_counted_while_they_last() {
    let mut script = Script::default();
    let [first, second] = [(); 2].map(|()| endless_loop(&mut script));
    let start = |script: &mut Script, session| script.call(TF, "tract_start", &[session, I32(0), I32(0)]);
    let (allowed, refused) = (start(&mut script, first), start(&mut script, second));
    script.call(TF, "tract_session_delete", &[first]);
    let allowed_again = start(&mut script, second);
    for host in hosts_with("MAX_BACKGROUND_RUNS", "1") {
        let dump = script.run(&host);
        assert_eq!([allowed, refused, allowed_again].map(|result| dump.word(result)), [0, LIMIT, 0]);
        assert_logged(&dump, "WASMEDGE_TRACT_MAX_BACKGROUND_RUNS");
    }
}

#[test]
fn deleting_a_session_and_ending_a_vm_stop_their_background_runs() {
    let mut script = Script::default();
    let sessions = [(); 3].map(|()| endless_loop(&mut script));
    let [first, second, third] = sessions.map(|session| script.call(TF, "tract_start", &[session, I32(0), I32(0)]));
    let ours = script.call(TF, "tract_session_delete", &sessions[..1]);
    let upstreams = script.call(TF, "delete_session", &sessions[1..2]);
    for host in hosts_with("MAX_RUN_SECONDS", "120") {
        let started = Instant::now();
        let dump = script.run(&host);
        assert_eq!([first, second, third, ours, upstreams].map(|result| dump.word(result)), [0; 5]);
        assert!(started.elapsed().as_secs() < 100, "the run went on to the deadline");
    }
}

#[test]
fn a_saved_model_on_the_host_must_lie_in_an_allowed_folder() {
    let mut script = Script::default();
    let (path, tag) = (script.span(models().join("scaler").to_str().unwrap()), script.place(b"serve"));
    let (tags, out) = (script.place(&words(&[tag, 5])), script.place(&[0; 4]));
    let result = script.call(TF, "create_session_saved_model", &[path[0], path[1], I32(tags), I32(1), I32(out)]);
    for host in hosts() {
        let dump = script.run(&host);
        assert_eq!(dump.word(result), 1);
        assert_logged(&dump, "WASMEDGE_TRACT_MODEL_DIRS");
        let both = std::env::join_paths([&host.folder, &models()]).unwrap();
        assert_eq!(script.run(&host.with("WASMEDGE_TRACT_MODEL_DIRS", both)).word(result), 0);
    }
}
