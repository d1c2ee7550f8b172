//! Any bytes as a PHP value. The scanner's shortcut must agree with the parser and the printer.
#![no_main]

use lockstep_php::{Document, Scanner};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let printed = Document::parse(input).ok().and_then(|it| it.root().serialize().ok());
    if let Some((_, length)) = Scanner::default().renumber(input, 1, 1) {
        assert_eq!(printed.as_deref(), Some(&input[..length]));
    }
    if let Some(printed) = printed {
        Document::parse(&printed).expect("what was printed can be parsed");
    }
});
