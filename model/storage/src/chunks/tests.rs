use super::*;

fn three_chunks() -> Rows {
    rows_of(b"k", b"aaabbbcc", 3, 0)
}

#[test]
fn the_layout_is_the_one_that_fdb_php_stores() {
    let expected = [
        (&b"k\x00\x00"[..], &b"FDBCK1\0\0\0\0\0\0\0\x03\0\0\0\x02\0\0\x01\0"[..]),
        (b"k\x00\x16\x01\x00\x14", b"ab"),
        (b"k\x00\x16\x01\x00\x15\x01", b"c"),
    ];
    assert_eq!(
        rows_of(b"k", b"abc", 2, 256),
        expected.map(|(key, value)| (key.to_vec(), value.to_vec())).into()
    );
}

#[test]
fn missing_is_not_empty() {
    let mut rows = Rows::new();
    assert_eq!(get(&rows, b"k"), Ok(None));
    set(&mut rows, b"k", b"", 1, Mode::Atomic).unwrap();
    assert_eq!(get(&rows, b"k"), Ok(Some(vec![])));
}

#[test]
fn generations_count_swaps_since_the_last_atomic_write_and_skip_zero() {
    let mut rows = rows_of(b"k", b"old", 1, u32::MAX - 1);
    for (mode, generation) in
        [(Mode::Swap, u32::MAX), (Mode::Swap, 1), (Mode::Swap, 2), (Mode::Atomic, 0)]
    {
        set(&mut rows, b"k", b"v", 1, mode).unwrap();
        assert_eq!(rows, rows_of(b"k", b"v", 1, generation));
    }
}

#[test]
fn a_refusal_changes_nothing() {
    let mut rows = three_chunks();
    let too_large = Failure::TooLarge { value_size: 8_000_001, max_size: 8_000_000 };
    assert_eq!(set(&mut rows, b"k", &vec![0; 8_000_001], 100_000, Mode::Atomic), Err(too_large));
    for chunk_size in [-1, 0, 100_001] {
        assert_eq!(
            set(&mut rows, b"k", b"", chunk_size, Mode::Swap),
            Err(Failure::InvalidArgument)
        );
    }
    assert_eq!(
        set(&mut rows, &[b'k'; 9_997], b"ab", 1, Mode::Atomic),
        Err(Failure::InvalidArgument)
    );
    assert_eq!(delete(&mut rows, b""), Err(Failure::InvalidArgument));
    assert_eq!(rows, three_chunks());
}

#[test]
fn limits_are_inclusive() {
    assert_eq!(set(&mut Rows::new(), b"k", &vec![0; 8_000_000], 100_000, Mode::Atomic), Ok(()));
    // An empty value has only its metadata, but a swap also names the key of its first chunk.
    let key = [b'k'; 9_998];
    assert_eq!(set(&mut Rows::new(), &key, b"", 1, Mode::Atomic), Ok(()));
    assert_eq!(set(&mut Rows::new(), &key, b"", 1, Mode::Swap), Err(Failure::InvalidArgument));
}

#[test]
fn nested_keys_cannot_both_hold_a_value() {
    for (first, second, deleted) in
        [(&b"k"[..], &b"k\0x"[..], Ok(())), (b"k\0x", b"k", Err(Failure::InvalidArgument))]
    {
        let mut rows = rows_of(first, b"v", 1, 0);
        assert_eq!(set(&mut rows, second, b"w", 1, Mode::Atomic), Err(Failure::InvalidArgument));
        assert_eq!(delete(&mut rows, second), deleted);
        assert_eq!(rows, rows_of(first, b"v", 1, 0));
    }
}

#[test]
fn each_kind_of_tampering_has_its_reason() {
    let read_after = |removed: Option<u32>, key: Vec<u8>, value: &[u8]| {
        let mut rows = three_chunks();
        removed.map(|index| rows.remove(&chunk_key(b"k", 0, index)));
        rows.insert(key, value.to_vec());
        get(&rows, b"k")
    };
    let corrupted = |reason| Err(Failure::Corrupted(reason));
    let no_chunks = Metadata { total_length: 8, chunk_count: 0, generation: 0 }.record();
    assert_eq!(read_after(None, metadata_key(b"k"), b"junk"), corrupted(Corruption::Metadata));
    assert_eq!(
        read_after(None, metadata_key(b"k"), &no_chunks),
        corrupted(Corruption::LengthWithoutChunks)
    );
    assert_eq!(read_after(None, chunk_key(b"k", 0, 3), b""), corrupted(Corruption::ChunkCount));
    assert_eq!(read_after(None, chunk_key(b"k", 0, 1), b"b"), corrupted(Corruption::TotalLength));
    assert_eq!(
        read_after(Some(0), chunk_key(b"k", 0, 9), b"aaa"),
        corrupted(Corruption::Numbering)
    );
    assert_eq!(read_after(None, chunk_key(b"k", 1, 0), b"staged"), Ok(Some(b"aaabbbcc".to_vec())));
}
