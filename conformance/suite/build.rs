//! `vectors` and `ci` here are links, so that a package holds them. They are embedded, and cargo
//! would not otherwise notice a new file among them.

fn main() {
    println!("cargo::rerun-if-changed=vectors");
    println!("cargo::rerun-if-changed=ci/adapters");
}
