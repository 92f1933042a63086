//! The official Rust client, unmodified.

use std::fmt::Debug;

use aerospike::operations::{self, lists};
use aerospike::query::PartitionFilter;
use aerospike::{
    AdminPolicy, BatchOperation, BatchPolicy, BatchReadPolicy, Bins, Client, ClientPolicy,
    Expiration, GenerationPolicy, QueryPolicy, ReadPolicy, RecordExistsAction, ResultCode,
    Statement, Value, WritePolicy, as_bin, as_blob, as_geo, as_key, as_list, as_map, as_val,
};
use futures_util::StreamExt;

use super::on_both_paths;
use crate::common::PATIENCE;

/// Gives `test` a client and policies that allow for a slow machine.
fn with_client(test: impl AsyncFn(&Client, ReadPolicy, WritePolicy)) {
    let (mut read, mut write) = (ReadPolicy::default(), WritePolicy::default());
    for policy in [&mut read.base_policy, &mut write.base_policy] {
        policy.total_timeout = PATIENCE.as_millis() as u32;
    }
    on_both_paths("", |server| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let address = server.address().to_string();
            let client = Client::new(&ClientPolicy::default(), &address).await.unwrap();
            test(&client, read.clone(), write.clone()).await;
            client.close().await.unwrap();
        });
    });
}

#[track_caller]
fn assert_code(result: aerospike::Result<impl Debug>, code: ResultCode) {
    let error = result.unwrap_err();
    assert_eq!(error.server_result_code(), Some(code), "{error}");
}

#[test]
fn a_record_of_every_type_is_written_read_and_deleted() {
    with_client(async |client, read, mut write| {
        let key = as_key!("test", "rust", "every type");
        let bins = [
            as_bin!("integer", i64::MIN),
            as_bin!("float", 0.25),
            as_bin!("bool", true),
            as_bin!("string", "drumlin ".repeat(1000)),
            as_bin!("blob", as_blob!(vec![0, 255])),
            as_bin!("list", as_list!(1, "two", as_list!(3.0))),
            as_bin!("map", as_map!("b" => 1, "a" => as_list!(2), 3 => "c")),
            as_bin!("geo", as_geo!(r#"{"type":"Point","coordinates":[1,2]}"#.to_owned())),
        ];
        write.send_key = true;
        for (generation, compress) in [(1, false), (2, true)] {
            write.base_policy.use_compression = compress;
            client.put(&write, &key, &bins).await.unwrap();
            let record = client.get(&read, &key, Bins::All).await.unwrap();
            assert_eq!((record.generation, record.bins.len()), (generation, bins.len()));
            bins.iter().for_each(|bin| assert_eq!(record.bins[&bin.name], bin.value));
        }
        let selected = client.get(&read, &key, ["bool", "absent"]).await.unwrap();
        assert_eq!(selected.bins.get("bool"), Some(&Value::from(true)));
        assert!(client.get(&read, &key, Bins::None).await.unwrap().bins.is_empty());

        assert!(client.exists(&read, &key).await.unwrap());
        assert!(client.delete(&write, &key).await.unwrap());
        assert!(!client.delete(&write, &key).await.unwrap());
        assert!(!client.exists(&read, &key).await.unwrap());
        assert_code(client.get(&read, &key, Bins::All).await, ResultCode::KeyNotFoundError);
    });
}

#[test]
fn bins_change_in_place() {
    with_client(async |client, read, write| {
        let key = as_key!("test", "rust", 7);
        client.add(&write, &key, &[as_bin!("n", 5)]).await.unwrap();
        client.append(&write, &key, &[as_bin!("s", "b")]).await.unwrap();
        client.prepend(&write, &key, &[as_bin!("s", "a")]).await.unwrap();
        assert_code(client.add(&write, &key, &[as_bin!("s", 1)]).await, ResultCode::BinTypeError);

        let ops = [operations::add(&as_bin!("n", -2)), operations::get()];
        let record = client.operate(&write, &key, &ops).await.unwrap();
        assert_eq!((&record.bins["n"], &record.bins["s"]), (&as_val!(3), &as_val!("ab")));
        assert_eq!(record.time_to_live(), None);

        let expiring = WritePolicy { expiration: Expiration::Seconds(1000), ..write };
        let ops = [operations::touch(), operations::get_header()];
        assert_eq!(client.operate(&expiring, &key, &ops).await.unwrap().generation, 5);
        let ttl = client.get(&read, &key, Bins::None).await.unwrap().time_to_live().unwrap();
        assert!((900..=1000).contains(&ttl.as_secs()), "{ttl:?}");
    });
}

#[test]
fn conditions_are_checked() {
    with_client(async |client, _, write| {
        let (key, bins) = (as_key!("test", "rust", "k"), [as_bin!("n", 1)]);
        let only = |record_exists_action| WritePolicy { record_exists_action, ..write.clone() };
        let (update, create) = (RecordExistsAction::UpdateOnly, RecordExistsAction::CreateOnly);
        assert_code(client.put(&only(update), &key, &bins).await, ResultCode::KeyNotFoundError);
        client.put(&write, &key, &bins).await.unwrap();
        assert_code(client.put(&only(create), &key, &bins).await, ResultCode::KeyExistsError);

        let generation_policy = GenerationPolicy::ExpectGenEqual;
        let swap = WritePolicy { generation_policy, generation: 1, ..write };
        client.put(&swap, &key, &bins).await.unwrap();
        assert_code(client.put(&swap, &key, &bins).await, ResultCode::GenerationError);
    });
}

#[test]
fn what_is_not_implemented_says_so() {
    with_client(async |client, _, write| {
        let (key, code) = (as_key!("test", "rust", "k"), ResultCode::UnsupportedFeature);
        assert_code(client.operate(&write, &key, &[lists::size("l")]).await, code);
        assert_code(client.truncate(&AdminPolicy::default(), "test", "rust", 0).await, code);

        let mut batch = [key, as_key!("test", "rust", "other")]
            .map(|key| BatchOperation::read(&BatchReadPolicy::default(), key, Bins::All));
        client.batch(&BatchPolicy::default(), &mut batch).await.unwrap();
        assert_eq!(batch.map(|row| row.result_code()), [Some(code); 2]);

        let (policy, scan) = (QueryPolicy::default(), Statement::new("test", "rust", Bins::All));
        let records = client.query(&policy, PartitionFilter::all(), scan).await.unwrap();
        assert_code(std::pin::pin!(records.into_stream()).next().await.unwrap(), code);
    });
}
