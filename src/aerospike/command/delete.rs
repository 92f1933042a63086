//! Delete. It is durable whether or not the client asks for that.

use super::request::Request;
use super::{reply, require};
use crate::aerospike::wire::ResultCode;
use crate::engine::{Error, Namespace, Transaction, WhenHot, Worker};

pub async fn run(
    namespace: &Namespace,
    worker: &Worker,
    request: &Request<'_>,
    output: &mut Vec<u8>,
) -> Result<(), ResultCode> {
    require(request.message.ops().next().is_none(), ResultCode::PARAMETER)?;
    namespace
        .transact(worker, &[request.digest], WhenHot::Refuse, async |transaction| {
            check(transaction, request).await.map(|()| transaction.delete(request.digest))
        })
        .await?;
    reply::without_record(output, ResultCode::OK);
    Ok(())
}

async fn check(transaction: &Transaction<'_>, request: &Request<'_>) -> Result<(), ResultCode> {
    let summary = match transaction.summary(&request.digest).await {
        // Deleting is one way to be rid of a damaged record.
        Err(Error::Damaged) if !request.checks_generation() => return Ok(()),
        found => found?.ok_or(ResultCode::NOT_FOUND)?,
    };
    request.check_set(summary.set)?;
    request.check_generation(summary.generation)?;
    if summary.has_key && request.has_doubtful_key() {
        let loaded = transaction.read(&request.digest).await?.ok_or(ResultCode::NOT_FOUND)?;
        request.check_key(loaded.record().key)?;
    }
    Ok(())
}
