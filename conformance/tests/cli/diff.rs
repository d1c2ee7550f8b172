use crate::{Folder, stable, vector, zoo};

#[test]
fn differences_are_shrunk_grouped_and_laid_at_one_door() {
    let (_server, address) = zoo("increment-through-float");
    let folder = Folder::new();
    let cases = "increment.overflow,generated/numbers";
    let report = folder.expect(
        &["diff", "builtin", &address, "--filter", cases, "--seed", "1", "--shrink-time", "10m"],
        1,
        "",
    );
    insta::assert_snapshot!(stable(&report, &address));
    let saved = "lockstep-failures/generated-numbers-1.vec";
    folder.expect(
        &["diff", &address, "builtin", "--vectors", saved],
        1,
        "A: wrong reply to `increment`; B agrees with the model",
    );
}

#[test]
fn a_fault_that_both_have_is_no_difference() {
    let ((_a, a), (_b, b)) = (zoo("increment-through-float"), zoo("increment-through-float"));
    Folder::new().expect(
        &["diff", &a, &b, "--filter", "increment.overflow,generated/numbers"],
        0,
        "conforms",
    );
}

#[test]
fn allowed_differences_are_shown_apart_and_pass() {
    let (_server, address) = zoo("increment-misses-false");
    let folder = Folder::new();
    folder.write("v", &vector("set <key k> b:0;\nreply b:1;\nincrement <key k> i:1;\neither\nreply i:1;\nor\nreply b:0;\nend"));
    folder.expect(
        &["diff", "builtin", &address, "--vectors", "v"],
        0,
        "ALLOWED mine/one: A: i:1;; B: b:0;\n",
    );
}

#[test]
fn both_may_be_wrong() {
    let (_server, address) = zoo("increment-misses-false");
    let folder = Folder::new();
    folder.write("v", &vector("set <key k> b:0;\nreply b:1;\nincrement <key k> i:1;\nreply i:7;"));
    folder.expect(
        &["diff", "builtin", &address, "--vectors", "v"],
        1,
        "neither agrees with the model",
    );
}
