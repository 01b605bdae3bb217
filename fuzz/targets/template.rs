//! The input is a chat template.

#![no_main]

use wasmedge_tract_fuzz::allowance;
use wasmedge_tract_text::{ChatTemplate, Message, Role};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(template) = ChatTemplate::jinja(file, ["<s>", "</s>"].map(Into::into), &allowance()) {
        let roles = [Role::System, Role::User, Role::Assistant, Role::User];
        let _ = template.render(&roles.map(|role| Message { role, text: "<think>é</think> Hi".into() }), &allowance());
    }
});
