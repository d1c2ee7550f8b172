//! What the layer assumes of an engine.

use std::time::Duration;

use lockstep_chunks::Isolation::{Serializable, Snapshot};
use lockstep_chunks::limits::{TRANSACTION_BYTES, clear_cost, get_cost, set_cost};
use lockstep_chunks::{Engine, EngineError, Transaction, read_range};

use crate::Fixture;

pub async fn reads_see_own_writes_over_one_snapshot(f: &Fixture<impl Engine>) {
    for name in ["a", "b", "c", "d", "f"] {
        f.put(name, "old").await;
    }
    let transaction = f.begin();
    assert_eq!(transaction.get(&f.key("a"), Serializable).await.unwrap().unwrap(), "old");
    f.put("a", "later").await;
    transaction.set(&f.key("b2"), b"cleared again");
    transaction.clear(&f.key("b")..&f.key("e"));
    transaction.set(&f.key("c"), b"own");
    transaction.set(&f.key("g"), b"own");
    for isolation in [Serializable, Snapshot] {
        let all = f.everything();
        let rows = read_range(&transaction, &all.start..&all.end, isolation).await.unwrap();
        let seen: Vec<_> = rows.iter().map(|row| (row.key.to_vec(), &row.value[..])).collect();
        let expected = [("a", "old"), ("c", "own"), ("f", "old"), ("g", "own")];
        assert_eq!(seen, expected.map(|(name, value)| (f.key(name), value.as_bytes())));
    }
}

pub async fn only_serializable_reads_of_changed_keys_conflict(f: &Fixture<impl Engine>) {
    let conflict = Err(EngineError::CONFLICT);
    for (read, isolation, written_first, writes, expected) in [
        ("k", Serializable, false, true, conflict),
        ("k", Serializable, false, true, conflict),
        ("k", Snapshot, false, true, Ok(())),
        ("other", Serializable, false, true, Ok(())),
        ("k", Serializable, true, true, Ok(())),
        ("k", Serializable, false, false, Ok(())),
    ] {
        let transaction = f.begin();
        transaction.read_version().await.unwrap();
        if written_first {
            transaction.set(&f.key(read), b"own");
        }
        transaction.get(&f.key(read), isolation).await.unwrap();
        f.put("k", "changed").await;
        if writes {
            transaction.set(&f.key("result"), b"");
        }
        assert_eq!(
            transaction.commit().await,
            expected,
            "{read} {isolation:?} {written_first} {writes}"
        );
    }
}

pub async fn a_page_conflicts_only_as_far_as_it_went(f: &Fixture<impl Engine>) {
    f.put("c", "").await;
    f.put("e", "").await;
    for (inserted, expected) in [("d", Ok(())), ("b", Err(EngineError::CONFLICT))] {
        let transaction = f.begin();
        transaction.page(&f.key("a")..&f.key("z"), Some(1), Serializable).await.unwrap();
        f.put(inserted, "").await;
        transaction.set(&f.key("~"), b"");
        assert_eq!(transaction.commit().await, expected, "{inserted}");
    }
}

pub async fn pages_end_at_80000_bytes(f: &Fixture<impl Engine>) {
    for (name, length) in [("a", 100_000), ("b", 50_000), ("c", 50_000), ("d", 100_000)] {
        f.put(name, vec![0; length]).await;
    }
    let (transaction, all) = (f.begin(), f.everything());
    let (mut sizes, mut cursor) = (Vec::new(), Some(all.start));
    while let Some(start) = cursor {
        let page = transaction.page(&start..&all.end, None, Serializable).await.unwrap();
        sizes.push(page.rows.len());
        cursor = page.next_key();
    }
    assert_eq!(sizes, [1, 2, 1, 0]);
}

pub async fn bad_writes_fail_later_reads_and_the_commit<E: Engine>(f: &Fixture<E>) {
    let fails = async |write: &dyn Fn(&E::Transaction), error| {
        let transaction = f.begin();
        transaction.set(&f.key("good"), b"");
        write(&transaction);
        assert_eq!(transaction.get(&f.key("k"), Serializable).await, Err(error));
        assert_eq!(transaction.commit().await, Err(error));
        assert!(!error.may_have_committed() && !error.is_transient());
    };
    fails(&|t| t.set(&f.key_of_length(10_001), b""), EngineError::KEY_TOO_LARGE).await;
    fails(&|t| t.set(&f.key("k"), &[0; 100_001]), EngineError::VALUE_TOO_LARGE).await;
    fails(&|t| t.set(b"\xff", b""), EngineError::RESERVED_KEY).await;
    fails(&|t| t.clear(&f.key("b")..&f.key("a")), EngineError::INVERTED_RANGE).await;
    assert!(f.keys().await.is_empty());

    let transaction = f.begin();
    transaction.set(&f.key_of_length(10_000), &[0; 100_000]);
    assert_eq!(transaction.get(&f.key_of_length(10_001), Serializable).await, Ok(None));
    assert_eq!(transaction.commit().await, Ok(()));
    assert_eq!(f.begin().get(b"\xff", Serializable).await, Err(EngineError::RESERVED_KEY));
}

pub async fn the_size_limit_is_exact(f: &Fixture<impl Engine>) {
    for (excess, expected) in [(1, Err(EngineError::TRANSACTION_TOO_LARGE)), (0, Ok(()))] {
        let transaction = f.begin();
        let key = f.key("00").len();
        transaction.get(&f.key("rd"), Serializable).await.unwrap();
        transaction.get(&f.key("sn"), Snapshot).await.unwrap();
        transaction.clear(&f.key("c0")..&f.key("c1"));
        transaction.set(&f.key("00"), b"counted once");
        for index in 0..99 {
            transaction.set(&f.key(format!("{index:02}")), &[0; 100_000]);
        }
        let used =
            get_cost(key) + clear_cost(key, key) + 99 * set_cost(key, 100_000) + set_cost(key, 0);
        transaction.set(&f.key("zz"), &vec![0; TRANSACTION_BYTES - used + excess]);
        assert_eq!(transaction.commit().await, expected);
    }
}

pub async fn an_old_transaction_cannot_read_or_commit_what_it_read(f: &Fixture<impl Engine>) {
    let [reader, writer, idle] = [f.begin(), f.begin(), f.begin()];
    for transaction in [&reader, &writer, &idle] {
        transaction.get(&f.key("k"), Serializable).await.unwrap();
    }
    for _ in 0..4 {
        (f.let_time_pass)(f.database.engine(), Duration::from_secs(2));
        f.put("clock", "").await;
    }
    writer.set(&f.key("k"), b"");
    assert_eq!(reader.get(&f.key("other"), Serializable).await, Err(EngineError::TOO_OLD));
    assert_eq!(writer.commit().await, Err(EngineError::TOO_OLD));
    assert_eq!(idle.commit().await, Ok(()));
}
