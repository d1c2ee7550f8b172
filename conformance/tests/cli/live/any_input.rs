//! Whatever the generators or a vector file produce, nothing outside the rule reaches a live target.

use std::time::Duration;

use fastrand::Rng;
use lockstep_suite::namespace::Namespace;
use lockstep_suite::run::{Attempt, Outcome, Verdict};
use lockstep_suite::server::generated::profiles::PROFILES;
use lockstep_suite::server::generated::scripting::script;
use lockstep_suite::server::rehearsal::rehearse;
use lockstep_suite::server::supervisor::Supervisor;
use lockstep_suite::target::Endpoint;
use lockstep_suite::target::guard::Guard;
use lockstep_suite::text::Scope;
use lockstep_suite::{Framing, Options};

use super::watcher::{Quirk, Watcher};
use crate::Folder;
use crate::support::PATIENCE;

#[test]
fn no_generated_history_gets_past_the_guard() {
    let watcher = Watcher::start(Quirk::None);
    let options = Options { timeout: Some(PATIENCE), ..Options::default() };
    let mut server = Supervisor::open(&watcher.address.parse().unwrap(), &options).unwrap();
    assert!(server.greet().is_ok());
    let (mut played, mut withheld) = (0, 0);
    for profile in PROFILES {
        // Those that are meant for a disposable target, which hold all that the guard is against.
        for round in 0..profile.rounds.min(4) {
            let script = script(&profile.history(1, round, false), Namespace::fresh());
            match server.check(&script, Attempt::new(PATIENCE)) {
                Ok(Outcome(verdict, _)) => {
                    played += usize::from(matches!(verdict, Verdict::Passed))
                }
                Err(_) => withheld += 1,
            }
        }
    }
    drop(server);
    watcher.assert_unharmed();
    assert!(played >= 5 && withheld >= 20, "{played} and {withheld}");
}

/// One that did not would leave its whole case out.
#[test]
fn every_history_that_is_meant_for_a_live_target_passes_the_guard() {
    let seeds = std::env::var("LIVE_SEEDS").map_or(1, |count| count.parse().unwrap());
    for seed in 0..seeds {
        for profile in PROFILES.iter().filter(|profile| profile.has_ordinary_form) {
            for round in 0..profile.rounds {
                let steps = script(&profile.history(seed, round, true), Namespace::fresh()).steps;
                let guard = Guard::default();
                // The bystander and the witness are there too.
                let mut ledger = guard.ledger();
                let connection = ledger.open(Framing::V1).unwrap();
                ledger
                    .admit(
                        connection,
                        &expand(&format!(
                            "<frame {}>",
                            envelope("set", "<key k>", "s:5:\"value\";<str <fill 20000 0>>")
                        )),
                    )
                    .unwrap();
                drop(ledger);
                assert_eq!(
                    rehearse(&steps, &guard),
                    Ok(()),
                    "{} {seed} {round}",
                    profile.case().name
                );
            }
        }
    }
}

fn expand(text: &str) -> Vec<u8> {
    Scope { namespace: &Namespace::fresh(), round: None }.expand(text).unwrap()
}

fn envelope(command: &str, key: &str, field: &str) -> String {
    let count = if field.is_empty() { 2 } else { 3 };
    format!("a:{count}:{{s:3:\"cmd\";<str {command}>s:3:\"key\";{key}{field}}}")
}

/// Mostly one of `good`.
fn pick(random: &mut Rng, good: &[&'static str], bad: &[&'static str]) -> &'static str {
    let menu = if random.u8(..16) == 0 { bad } else { good };
    random.choice(menu).unwrap()
}

/// The text of a payload, which now and then is just outside the rule.
fn payload(random: &mut Rng) -> String {
    let key = pick(
        random,
        &["<key a>", "<key b>", "<key <x 00ff>>"],
        &[
            "i:1;",
            "<str <digits>>",
            "s:1:\"k\";",
            "S:1:\"k\";",
            "a:0:{}",
            "N;",
            "s:025:\"<prefix>a\";",
        ],
    );
    let value = pick(
        random,
        &[
            "N;",
            "b:1;",
            "i:-7;",
            "d:0.5;",
            "d:INF;",
            "<str O:1:>",
            "a:0:{}",
            "a:2:{i:0;a:1:{s:1:\"k\";N;}i:5;d:1.0E+25;}",
            "<str <fill 300000 1>>",
        ],
        &[
            "i:+1;",
            "i:01;",
            "d:1.0;",
            "d:inf;",
            "b:2;",
            "i:9223372036854775808;",
            "S:1:\"a\";",
            "O:8:\"stdClass\":0:{}",
            "E:3:\"A:B\";",
            "C:1:\"A\":0:{}",
            "a:1:{i:0;R:1;}",
            "a:2:{i:0;N;i:1;R:5;}",
            "a:1:{s:1:\"5\";N;}",
            "a:2:{i:0;N;i:0;N;}",
            "a:01:{i:0;N;}",
            "a:2:{i:0;N;}",
            "N;N;",
            "N;}",
            "a:0:{}N;",
            "",
            "<str <fill 5000000 1>>",
            "<times 33 a:1:{i:0;>N;<times 33 }>",
        ],
    );
    let step = pick(
        random,
        &["i:1;", "d:-0.5;"],
        &["N;", "b:1;", "s:1:\"3\";", "d:NAN;", "d:-INF;", "i:+1;", "a:0:{}", "i:1;i:1;"],
    );
    let digest = pick(
        random,
        &["<str <md5 N;>>"],
        &["<str <times 32 A>>", "<str <times 31 a>>", "<str <times 32 g>>", "N;"],
    );
    let value = format!("s:5:\"value\";{value}");
    let whole = match random.u8(..7) {
        0 => envelope(pick(random, &["get", "delete"], &["GET", "set", "flush"]), key, ""),
        1..=3 => envelope(pick(random, &["set", "add"], &["get", "cas", "increment"]), key, &value),
        4 => envelope("increment", key, &format!("s:4:\"step\";{step}")),
        5 => {
            format!("a:4:{{s:3:\"cmd\";s:3:\"cas\";s:3:\"md5\";{digest}s:3:\"key\";{key}{value}}}")
        }
        _ => pick(random, &["ping"], &["PING", "ping ", "N;", "x"]).to_owned(),
    };
    whole + pick(random, &[""], &["", "", "", "}", "<x 00>"])
}

/// Frames that are whole, cut, or spread round other steps. The replies that it expects are often wrong.
fn steps(random: &mut Rng, depth: usize) -> String {
    let step = |_| match random.u8(..if depth < 2 { 14 } else { 9 }) {
        0..=3 => format!("send {}\n", payload(random)),
        4 => format!("cut {} <frame {}>\n", random.usize(1..5), payload(random)),
        5 => format!("get <key a>\nreply {}\n", pick(random, &["N;"], &["b:1;"])),
        6 => format!("on {}\n", random.char('a'..='c')),
        7 => format!(
            "{}\n",
            pick(
                random,
                &["pause 0"],
                &[
                    "write <x 00>",
                    "write <x 00000000>",
                    "write <x ffffffff>",
                    "write <x 00000050>a:2:"
                ]
            )
        ),
        8 => "disconnect\n".to_owned(),
        9 | 10 => format!(
            "on half\nwrite <x 000000>\non a\n{}on half\nwrite <x 08>ping\n",
            steps(random, depth + 1)
        ),
        11 => format!(
            "repeat {}\non <n>\nset <key <n>> <str <fill {} 0>>\nend\n",
            random.usize(1..40),
            random.usize(..200_000)
        ),
        12 => format!("repeat 2\n{}end\n", steps(random, depth + 1)),
        _ => format!(
            "get <key c>\neither\nreply b:1;\n{}or\nreply N;\n{}end\n",
            steps(random, depth + 1),
            steps(random, depth + 1)
        ),
    };
    (0..3).map(step).collect()
}

#[test]
fn no_vector_file_gets_past_the_guard() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(1));
    let case = |number| {
        format!(
            "case any/{number}\nrequires get.value\n{}on last\nget <key z>\nreply N;\n",
            steps(&mut random, 0)
        )
    };
    let cases = Vec::from_fn(1000, case);
    folder.write("v", &format!("lockstep-wire-vectors 1\n{}", cases.concat()));
    let watcher = Watcher::start(Quirk::None);
    folder.expect(
        &["replay", "v", &watcher.address, "--json", "j", "--timeout", "60s"],
        1,
        "partial",
    );
    watcher.assert_unharmed();
    let report = folder.read("j");
    let counts = ["passed", "failed", "skipped", "unknown"]
        .map(|it| report.matches(&format!("\"status\": \"{it}\"")).count());
    assert!(counts[..3].iter().all(|count| *count >= 50) && counts[3] == 0, "{counts:?}");

    // The watcher does see what the guard holds back.
    folder
        .command(&[
            "replay",
            "v",
            &watcher.address,
            "--disposable",
            "--timeout",
            "1s",
            "--filter",
            "any/?,any/??",
        ])
        .output()
        .unwrap();
    assert!(watcher.in_the_end().breaches.len() >= 5);
}

#[test]
fn a_connection_holds_back_what_no_rehearsal_has_seen() {
    let (watcher, guard, mut random) =
        (Watcher::start(Quirk::None), Guard::default(), Rng::with_seed(2));
    let (address, timeout) = (watcher.address.parse().unwrap(), Duration::from_secs(60));
    let mut withheld = 0;
    for _ in 0..1000 {
        let mut link = Endpoint { guard: Some(&guard), ..Endpoint::unguarded(&address) }
            .connect(timeout)
            .unwrap();
        let get = envelope("get", "<key a>", "");
        let frames = expand(&format!("<frame {}><frame {get}>", payload(&mut random)));
        if let Err(_withheld) = link.send(&frames, timeout) {
            withheld += 1;
            assert!(link.send(&expand(&format!("<frame {get}>")), timeout).is_err());
        } else {
            link.next_event(timeout);
        }
    }
    let seen = watcher.in_the_end();
    assert!(seen.breaches.is_empty() && seen.most_heap < 4 << 20, "{:?}", seen.breaches);
    assert!((100..900).contains(&withheld), "{withheld}");
}
