//! Chat templates: Jinja's answer, as `fixtures/generate.py` records it, and templates that would never end.

use std::time::Duration;

use serde_json::Value;
use wasmedge_tract_text::{Allowance, ChatTemplate, Error, Message, Role, TokenizerConfig};

fn allowance() -> Allowance<'static> {
    Allowance::new(Duration::MAX, |_| Ok(()))
}

fn render(source: &str, messages: &[(Role, &str)]) -> Result<String, Error> {
    let messages: Vec<_> = messages.iter().map(|&(role, text)| Message { role, text: text.into() }).collect();
    ChatTemplate::jinja(source.as_bytes(), ["<s>", "</s>"].map(Into::into), &allowance())?
        .render(&messages, &allowance())
}

#[track_caller]
fn assert_refused(source: &str, mention: &str) {
    let message =
        render(&format!("{source}{{{{ messages[0].content }}}}"), &[(Role::User, "Hi")]).unwrap_err().to_string();
    assert!(message.contains(mention), "{mention:?} is not in {message:?}");
}

#[test]
fn a_template_gives_what_jinja_gives_whatever_its_line_endings() {
    let answers: Value = serde_json::from_str(include_str!("fixtures/answers.json")).unwrap();
    let texts =
        answers["template"]["messages"].as_array().unwrap().iter().map(|entry| entry["content"].as_str().unwrap());
    let messages: Vec<_> = [Role::System, Role::User, Role::Assistant, Role::User].into_iter().zip(texts).collect();
    let source = include_str!("fixtures/chat.jinja");
    for source in [source, &format!("\u{feff}{}", source.replace('\n', "\r\n"))] {
        assert_eq!(render(source, &messages).unwrap(), answers["template"]["text"]);
    }
    assert!(render(source, &messages[2..]).unwrap_err().to_string().contains("Roles must alternate"));
}

#[test]
fn a_long_conversation_has_fuel_enough() {
    let text = "word ".repeat(200);
    let messages: Vec<_> = (0..401).map(|turn| ([Role::User, Role::Assistant][turn % 2], &*text)).collect();
    assert!(render(include_str!("fixtures/chat.jinja"), &messages).unwrap().len() > 400_000);
}

#[test]
fn a_template_that_takes_lists_of_parts_gets_them() {
    let source =
        "{% for message in messages %}{% for part in message.content %}[{{ part.text }}]{% endfor %}{% endfor %}";
    assert_eq!(render(source, &[(Role::User, "Hi")]).unwrap(), "[Hi]");
    assert!(render("Hello", &[]).unwrap_err().to_string().contains("leaves out the user's message"));
}

#[test]
fn a_template_cannot_take_endless_time_memory_or_stack() {
    let looping = |start: &str, next: &str| {
        format!(
            "{{% set s = namespace(x={start}) %}}{{% for _ in range(99999) %}}{{% set s.x = {next} %}}{{% endfor %}}{{{{ s }}}}"
        )
    };
    assert_refused("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "far more work");
    assert_refused("{{ 'a' * 99999999 }}", "far more work");
    assert_refused("{{ [1] * 99999999 }}", "far more work");
    assert_refused("{{ ([[1] * 99999999] * 99999999) ~ '' }}", "far more work");
    assert_refused("{{ range(50000) | select('in', range(50000, 99999)) }}", "far more work");
    assert_refused("{{ 'a\\nb' | indent(9999999999) }}", "far more work");
    assert_refused(&looping("'a'", "s.x ~ s.x"), "far more work");
    assert_refused(&looping("1", "[s.x, s.x, s.x, s.x]"), "far more work");
    assert_refused(&looping("[1]", "s.x[0:]"), "far more work");
    for next in ["[s.x]", "{'a': s.x}", "dict(a=s.x)", "namespace(a=s.x)", "s"] {
        assert_refused(&looping("1", next), "nest over");
    }
    assert_refused("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion");
    assert_refused("{{ '{:9999999999}'.format(1) }}", "not available");
    assert_refused(&format!("{{{{ a{} }}}}", "+a".repeat(9999)), "words in one tag");
    assert_refused(&format!("{{% if a %}}{}{{% endif %}}", "{%elif a%}".repeat(9999)), "elif");
    assert_refused(&" ".repeat(1 << 20), "at most");
}

#[test]
fn the_longest_chains_that_are_allowed_fit_the_stack() {
    let (sum, branches) = ("+2*3".repeat(250), "{% elif a %}".repeat(1000));
    let source = format!(
        "{{% if a %}}{branches}{{% else %}}{{{{ messages | length{sum} }}}}{{{{ messages[0].content }}}}{{% endif %}}"
    );
    assert_eq!(render(&source, &[(Role::User, "Hi")]).unwrap(), "1501Hi");
}

#[test]
fn a_configuration_names_its_tokens_and_template_in_either_form() {
    let plain = r#"{"bos_token": "<s>", "eos_token": null, "chat_template": "A"}"#;
    let full = r#"{"bos_token": {"content": "<s>"}, "chat_template": [{"name": "tool_use"}, {"name": "default", "template": "A"}]}"#;
    for file in [plain, full] {
        let TokenizerConfig { chat_template, start_token, end_token } =
            TokenizerConfig::read(file.as_bytes(), &allowance()).unwrap();
        assert_eq!(
            [chat_template.as_deref(), start_token.as_deref(), end_token.as_deref()],
            [Some("A"), Some("<s>"), None]
        );
    }
}
