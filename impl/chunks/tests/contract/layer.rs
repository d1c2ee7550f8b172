//! What the layer promises beyond the vectors of `lockstep chunks`.

use std::time::Duration;

use lockstep_chunks::limits::TRANSACTION_BYTES;
use lockstep_chunks::{
    Corruption, Engine, EngineError, Error, InvalidArgument, Isolation, Mode, Swept, Transaction,
    Write,
};

use crate::Fixture;

const MODES: [Mode; 2] = [Mode::Atomic, Mode::Swap];

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 251) as u8).collect()
}

fn metadata(length: u64, count: u32, generation: u32) -> Vec<u8> {
    [&b"FDBCK1"[..], &length.to_be_bytes(), &count.to_be_bytes(), &generation.to_be_bytes()]
        .concat()
}

fn overlap(other: &[u8]) -> Result<(), Error> {
    Err(InvalidArgument::Overlap(other.to_vec()).into())
}

pub async fn values_round_trip_in_both_modes(f: &Fixture<impl Engine>) {
    let key = f.key("k");
    for mode in MODES {
        for (length, chunk_size) in
            [(2_500_001, 100_000), (300_000, 39_990), (160_000, 80_000), (9_000, 1), (0, 7)]
        {
            let value = pattern(length);
            f.database.set_with_chunk_size(&key, &value, chunk_size, mode).await.unwrap();
            assert!(
                f.database.get(&key).await.unwrap() == Some(value),
                "{length} by {chunk_size}, {mode:?}"
            );
            assert_eq!(f.keys().await.len(), 1 + length.div_ceil(chunk_size));
        }
        f.database.delete(&key).await.unwrap();
        assert_eq!(f.database.get(&key).await, Ok(None));
    }
}

pub async fn calls_share_the_callers_transaction(f: &Fixture<impl Engine>) {
    let (from, to, value) = (f.key("from"), f.key("to"), pattern(250_000));
    f.database.set(&from, &value, Mode::Swap).await.unwrap();
    let transaction = f.begin();
    let moved = lockstep_chunks::get(&transaction, &from).await.unwrap().unwrap();
    lockstep_chunks::set(&transaction, &to, &moved, 100_000).await.unwrap();
    lockstep_chunks::delete(&transaction, &from).await.unwrap();
    assert_eq!(lockstep_chunks::get(&transaction, &from).await, Ok(None));
    assert!(lockstep_chunks::get_snapshot(&transaction, &to).await == Ok(Some(moved)));
    let bounded =
        lockstep_chunks::get_at_most(&transaction, &to, 249_999, Isolation::Snapshot).await;
    assert_eq!(bounded, Err(Error::TooLarge { value_size: 250_000, max_size: 249_999 }));
    assert_eq!(f.database.get(&to).await, Ok(None));
    transaction.commit().await.unwrap();
    assert!(f.database.get(&to).await == Ok(Some(value)));
}

pub async fn only_a_plain_get_conflicts_with_a_later_write(f: &Fixture<impl Engine>) {
    let (plain, snapshot, key) = (f.begin(), f.begin(), f.key("k"));
    lockstep_chunks::get(&plain, &key).await.unwrap();
    lockstep_chunks::get_snapshot(&snapshot, &key).await.unwrap();
    f.database.set(&key, b"v", Mode::Swap).await.unwrap();
    plain.set(&f.key("x"), b"");
    snapshot.set(&f.key("y"), b"");
    assert_eq!(
        (plain.commit().await, snapshot.commit().await),
        (Err(EngineError::CONFLICT), Ok(()))
    );
}

pub async fn a_refusal_leaves_the_callers_transaction_clean(f: &Fixture<impl Engine>) {
    let key = f.key_of_length(9_997);
    f.database.set(&key, b"old", Mode::Atomic).await.unwrap();
    let transaction = f.begin();
    let refusal = async |key: &[u8], length, chunk_size| {
        lockstep_chunks::set(&transaction, key, &vec![0; length], chunk_size).await.unwrap_err()
    };
    assert_eq!(refusal(&key, 2, 1).await, InvalidArgument::KeyTooLong(10_001).into());
    assert_eq!(refusal(&key, 2, 0).await, InvalidArgument::ChunkSize.into());
    assert_eq!(
        refusal(&key, 8_000_001, 1).await,
        Error::TooLarge { value_size: 8_000_001, max_size: 8_000_000 }
    );
    assert_eq!(refusal(b"", 1, 1).await, InvalidArgument::EmptyKey.into());
    assert_eq!(refusal(b"\xffk", 1, 1).await, InvalidArgument::ReservedKey.into());
    for too_costly in
        [refusal(&f.key("k"), 8_000_000, 100).await, refusal(&f.key([0; 9_000]), 1, 1).await]
    {
        assert!(matches!(
            too_costly,
            Error::InvalidArgument(InvalidArgument::TransactionTooLarge(_))
        ));
    }
    transaction.commit().await.unwrap();
    assert_eq!(f.database.get(&key).await, Ok(Some(b"old".to_vec())));
    assert_eq!(f.keys().await.len(), 2);
}

pub async fn the_stated_cost_is_the_real_one(f: &Fixture<impl Engine>) {
    // The largest value that fdb-php was recorded writing under such a key.
    let (key, value) = (f.key_of_length(600), pattern(5_120_239));
    let refusal = Write::new(&key, &value, 2_000).unwrap_err();
    assert_eq!(refusal, InvalidArgument::TransactionTooLarge(TRANSACTION_BYTES + 1).into());
    let transaction = f.begin();
    Write::new(&key, &value[1..], 2_000).unwrap().apply_unchecked(&transaction);
    assert_eq!(transaction.commit().await, Ok(()));

    // With its reads, a checked write takes a little less, and never leaves the refusal to the commit.
    f.database.delete(&key).await.unwrap();
    let room = (0..).step_by(50).map(|less| &value[less..]);
    for value in room {
        match f.database.set_with_chunk_size(&key, value, 2_000, Mode::Atomic).await {
            Err(Error::InvalidArgument(InvalidArgument::TransactionTooLarge(_))) => {
                assert!(value.len() > 5_118_000)
            }
            outcome => return assert_eq!(outcome, Ok(())),
        }
    }
}

pub async fn tiny_chunks_and_long_keys_fit_their_groups(f: &Fixture<impl Engine>) {
    let (key, value) = (f.key_of_length(9_990), pattern(700));
    f.database.set_with_chunk_size(&key, &value, 1, Mode::Swap).await.unwrap();
    assert_eq!(f.database.get(&key).await, Ok(Some(value)));
}

pub async fn tampering_is_reported_with_its_reason(f: &Fixture<impl Engine>) {
    let impossible = |length, count| {
        (metadata(length, count, 0), Corruption::ImpossibleMetadata { length, count })
    };
    let in_metadata = [
        (b"junk".to_vec(), Corruption::MetadataLength(4)),
        (vec![0; 22], Corruption::Magic),
        impossible(8, 0),
        impossible(2, 3),
        impossible(u64::MAX, u32::MAX),
        (metadata(u64::from(u32::MAX) * 100_000, u32::MAX, 0), Corruption::MissingChunk(3)),
        (metadata(u64::from(u32::MAX) * 100_000, u32::MAX, 7), Corruption::MissingChunk(0)),
        (metadata(9, 3, 0), Corruption::Length { declared: 9, found: 8 }),
        (metadata(4, 3, 0), Corruption::Length { declared: 4, found: 6 }),
        (metadata(6, 2, 0), Corruption::StrayRow(f.key(b"k\0\x14\x15\x02"))),
    ];
    for (record, reason) in in_metadata {
        f.database.set_with_chunk_size(&f.key("k"), b"aaabbbcc", 3, Mode::Atomic).await.unwrap();
        f.put(b"k\0\0", record).await;
        assert_eq!(f.database.get(&f.key("k")).await, Err(reason.into()));
    }
}

pub async fn a_stray_row_is_seen_anywhere_in_a_large_value(f: &Fixture<impl Engine>) {
    for stray in [&b""[..], b"\x14x", b"\x15\x01\0", b"\x15\x02\0", b"\x15\x03", b"\xff"] {
        let name = [b"k\0\x15\x01", stray].concat();
        f.database.delete(&f.key("k")).await.unwrap();
        f.database.set(&f.key("k"), &pattern(300_000), Mode::Swap).await.unwrap();
        f.put(&name, "").await;
        assert_eq!(
            f.database.get(&f.key("k")).await,
            Err(Corruption::StrayRow(f.key(name)).into())
        );
    }
}

pub async fn nested_keys_are_refused_in_either_order(f: &Fixture<impl Engine>) {
    let (value, outer) = (pattern(200_000), f.key("k"));
    for suffix in
        [&b"\0"[..], b"\0\0", b"\0x", b"\0\x14", b"\0\x15\x01", b"\0\x15\x01\x15\x01", b"\0\xff"]
    {
        let inner = [&outer, suffix].concat();
        for (mode, (first, second)) in
            MODES.into_iter().flat_map(|mode| [(mode, (&outer, &inner)), (mode, (&inner, &outer))])
        {
            f.database.set(first, &value, mode).await.unwrap();
            assert_eq!(f.database.set(second, b"v", mode).await, overlap(first));
            let deleted = if first == &outer { Ok(()) } else { overlap(first) };
            assert_eq!(f.database.delete(second).await, deleted);
            assert!(f.database.get(first).await.unwrap().as_ref() == Some(&value));
            f.database.delete(first).await.unwrap();
        }
    }
}

pub async fn nested_keys_cannot_be_created_concurrently(f: &Fixture<impl Engine>) {
    for keys in [[f.key("k"), f.key("k\0x")], [f.key("j\0x"), f.key("j")]] {
        let [first, second] = [f.begin(), f.begin()];
        lockstep_chunks::set(&first, &keys[0], b"v", 1).await.unwrap();
        lockstep_chunks::set(&second, &keys[1], b"v", 1).await.unwrap();
        assert_eq!(
            (first.commit().await, second.commit().await),
            (Ok(()), Err(EngineError::CONFLICT))
        );
    }
}

pub async fn a_staged_first_write_keeps_nested_keys_out(f: &Fixture<impl Engine>) {
    let (outer, beside) = (f.key("k"), f.key("k\0x"));
    let staged = f.database.stage(&outer, b"abc", 1).await.unwrap().unwrap();
    assert_eq!(
        f.database.set(&f.key("k\0\x15\x01\x15\x01"), b"v", Mode::Atomic).await,
        overlap(&outer)
    );
    f.database.set(&beside, b"v", Mode::Atomic).await.unwrap();
    assert_eq!(staged.publish(&f.begin()).await.map(drop), overlap(&beside));
}

pub async fn nested_keys_of_another_library_can_be_deleted_inner_first(f: &Fixture<impl Engine>) {
    let (outer, inner) = (f.key("k"), f.key("k\0"));
    f.database.set(&outer, b"outer", Mode::Atomic).await.unwrap();
    f.put(b"k\0\0\0", metadata(0, 0, 0)).await;
    assert_eq!(f.database.delete(&outer).await, overlap(&inner));
    assert_eq!(f.database.delete(&inner).await, Ok(()));
    assert_eq!(f.database.get(&outer).await, Ok(Some(b"outer".to_vec())));
    assert_eq!(f.keys().await.len(), 2);
}

pub async fn generations_wrap_where_the_number_or_the_key_runs_out(f: &Fixture<impl Engine>) {
    for (key, last) in
        [(f.key("k"), u32::MAX), (f.key_of_length(9_996), 255), (f.key_of_length(9_995), 65_535)]
    {
        let record_key = [&key[..], b"\0\0"].concat();
        f.put(&record_key[f.prefix.len()..], metadata(0, 0, last - 1)).await;
        for generation in [last, 1] {
            f.database.set(&key, b"v", Mode::Swap).await.unwrap();
            assert_eq!(
                f.begin().get(&record_key, Isolation::Snapshot).await.unwrap().unwrap(),
                metadata(1, 1, generation)
            );
        }
    }
}

pub async fn a_staged_value_is_published_only_if_nothing_came_between(f: &Fixture<impl Engine>) {
    let key = f.key("k");
    let stage = async |value: &[u8]| f.database.stage(&key, value, 1).await.unwrap().unwrap();
    let overtaken = stage(b"overtaken").await;
    f.database.delete(&key).await.unwrap();
    let (same_generation, discarded) = (stage(b"ab").await, stage(b"discarded").await);
    assert_eq!(f.database.get(&key).await, Ok(None));

    let transaction = f.begin();
    assert_eq!(overtaken.publish(&transaction).await, Ok(false));
    overtaken.discard(&transaction).await.unwrap();
    discarded.discard(&transaction).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(f.keys().await, [&b"k\0\x15\x01"[..], b"k\0\x15\x01\x14", b"k\0\x15\x01\x15\x01"]);

    let transaction = f.begin();
    assert_eq!(same_generation.publish(&transaction).await, Ok(true));
    transaction.commit().await.unwrap();
    assert_eq!(f.database.get(&key).await, Ok(Some(b"ab".to_vec())));
}

pub async fn a_sweep_removes_only_old_leftovers(f: &Fixture<impl Engine>) {
    let value = pattern(300_000);
    for (name, mode) in [("a", Mode::Atomic), ("b", Mode::Swap)] {
        f.database.set(&f.key(name), &value, mode).await.unwrap();
    }
    f.put(b"tuple\0\x15\x01\x14", "a plain row that looks like a chunk").await;
    let clean = f.keys().await;
    for name in ["a", "b", "never written"] {
        f.database.stage(&f.key(name), &value, 100_000).await.unwrap();
    }
    f.put(b"b\0\x15\x09\x14", "left by fdb-php").await;

    let all = f.everything();
    let sweep = async |lease| {
        f.database.sweep(&all.start..&all.end, Duration::from_secs(lease)).await.unwrap()
    };
    assert_eq!(sweep(600).await, Swept { removed: 0, dated: 1 });
    (f.let_time_pass)(f.database.engine(), Duration::from_secs(2));
    f.put("tuple\0\x15\x01\x14", "moves the cluster's version on").await;
    assert_eq!(sweep(600).await, Swept::default());
    assert_eq!(sweep(1).await, Swept { removed: 4, dated: 0 });
    assert_eq!(f.keys().await, clean);
}

pub async fn a_fenced_write_cannot_follow_a_later_one(fixture: &Fixture<impl Engine>) {
    let key = fixture.key("k");
    for is_fenced in [false, true] {
        let late = fixture.begin();
        late.promise_reads_first().unwrap();
        late.read_version().await.unwrap();
        if is_fenced {
            lockstep_chunks::fence(&late, &key).await.unwrap();
        }
        lockstep_chunks::delete_unchecked(&late, &key).unwrap();
        fixture.database.set(&key, b"later", Mode::Atomic).await.unwrap();
        assert_eq!(late.commit().await.is_err(), is_fenced);
        assert_eq!(fixture.database.get(&key).await.unwrap().is_some(), is_fenced);
    }
}
