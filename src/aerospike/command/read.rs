//! Get, select and exists.

use super::bins::Bins;
use super::expiry::ReadTouch;
use super::reply::Reply;
use super::request::Request;
use super::require;
use crate::aerospike::wire::{Flags, ResultCode, op};
use crate::engine::{Namespace, WhenHot, Worker};
use crate::record::{self, Digest, Record, RecordWriter};

pub async fn run(
    namespace: &Namespace,
    worker: &Worker,
    request: &Request<'_>,
    output: &mut Vec<u8>,
) -> Result<(), ResultCode> {
    check(request)?;
    let touch = ReadTouch::parse(request.message.header.ttl)?;

    if request.has(Flags::NO_BIN_DATA) {
        let summary = namespace.summary(worker, &request.digest).await?;
        let summary = summary.ok_or(ResultCode::NOT_FOUND)?;
        let needs_record = summary.expires || (summary.has_key && request.has_doubtful_key());
        if !needs_record {
            request.check_set(summary.set)?;
            Reply::new(output).finish(summary.generation, None);
            return Ok(());
        }
    }

    let loaded = namespace.read(worker, &request.digest).await?.ok_or(ResultCode::NOT_FOUND)?;
    let record = loaded.record();
    answer(request, &record, output)?;
    let touch = touch.filter(|touch| touch.renew(&record.header, namespace.now_ms()).is_some());
    drop(loaded);
    if let Some(touch) = touch {
        // The read has succeeded, and if the renewal is refused the next read tries again.
        let _ = renew(namespace, worker, request.digest, touch).await;
    }
    Ok(())
}

fn check(request: &Request<'_>) -> Result<(), ResultCode> {
    let mut ops = request.message.ops().peekable();
    let says_what = request.has(Flags::GET_ALL | Flags::NO_BIN_DATA) || ops.peek().is_some();
    let only_reads = request.has(Flags::READ) && ops.all(|op| op.kind == op::READ);
    require(says_what && only_reads, ResultCode::PARAMETER)
}

fn answer(
    request: &Request<'_>,
    record: &Record<'_>,
    output: &mut Vec<u8>,
) -> Result<(), ResultCode> {
    request.check_set(record.header.set)?;
    request.check_key(record.key)?;
    let mut reply = Reply::new(output);
    match (request.has(Flags::NO_BIN_DATA), request.has(Flags::GET_ALL)) {
        (true, _) => {}
        (false, true) => {
            record::bins::iter(record.value).try_for_each(|bin| reply.bin(&bin?.into()))?;
        }
        (false, false) => {
            let mut bins = Bins::default();
            bins.load(record.value)?;
            request.message.ops().try_for_each(|op| reply.named_bin(request, &op, &mut bins))?;
        }
    }
    reply.finish(record.header.generation, record.header.expires_ms);
    Ok(())
}

/// Rewrites the record with a later expiry and the same generation, unless someone else has since.
async fn renew(
    namespace: &Namespace,
    worker: &Worker,
    digest: Digest,
    touch: ReadTouch,
) -> Result<(), ResultCode> {
    namespace
        .transact(worker, &[digest], WhenHot::Refuse, async |transaction| {
            let Some(loaded) = transaction.read(&digest).await? else { return Ok(()) };
            let record = loaded.record();
            if let Some(header) = touch.renew(&record.header, namespace.now_ms()) {
                let mut writer = RecordWriter::new(&header, record.key, record.value.len());
                writer.extend(record.value);
                transaction.put(writer.finish()?);
            }
            Ok(())
        })
        .await
}
