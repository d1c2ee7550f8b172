//! From received text to canonical text, against `serialize(unserialize($text))`. It needs `php`.

use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use lockstep_php::{Document, Scanner};

/// The best of 15 rounds, in microseconds, as in codec.php.
fn time<T>(text: &[u8], mut work: impl FnMut(&[u8]) -> T) -> f64 {
    let times = 500_000 / text.len() + 1;
    let round = |_| {
        let start = Instant::now();
        (0..times).for_each(|_| drop(black_box(work(black_box(text)))));
        start.elapsed().as_secs_f64() * 1e6 / times as f64
    };
    (0..15).map(round).fold(f64::INFINITY, f64::min)
}

fn rebuild(text: &[u8]) -> Vec<u8> {
    Document::parse(text).unwrap().root().serialize().unwrap()
}

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/codec.php");
    let output = Command::new("php").arg(script).output().expect("php is on PATH");
    assert!(output.status.success(), "{output:?}");
    let mut scanner = Scanner::default();
    println!(
        "{:28}{:>10}{:>12}{:>22}{:>22}",
        "", "bytes", "PHP, µs", "as the server", "parse and print"
    );
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let [name, php, text] = line.split('\t').collect::<Vec<&str>>()[..] else {
            panic!("{line}")
        };
        let (php, text) = (php.parse::<f64>().unwrap(), hex::decode(text).unwrap());
        // The server moves a value from its slot in the request. Either direction costs the same.
        let served = time(&text, |text| match scanner.renumber(text, 1, 4) {
            Some((moved, _)) => moved.into_owned(),
            None => rebuild(text),
        });
        print!("{name:28}{:>10}{php:>12.1}", text.len());
        for micros in [served, time(&text, rebuild)] {
            print!("{micros:>14.1}{:>7.1}x", php / micros);
        }
        println!();
    }
}
