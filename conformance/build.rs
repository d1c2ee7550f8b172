//! The vectors are embedded, and cargo would not otherwise notice a new file among them.

fn main() {
    println!("cargo::rerun-if-changed=../vectors");
}
