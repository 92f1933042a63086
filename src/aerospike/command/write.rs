//! Put, touch, add, append, prepend and operate: a list of operations applied to one record.

use super::bins::Bins;
use super::expiry::Lifetime;
use super::reply::Reply;
use super::request::Request;
use super::require;
use crate::aerospike::value;
use crate::aerospike::wire::{Flags, ResultCode, op, particle};
use crate::engine::{Error, Loaded, Namespace, Summary, Transaction, WhenHot, Worker};
use crate::record::{Header, OwnedRecord, Record};

pub async fn run(
    namespace: &Namespace,
    worker: &Worker,
    request: &Request<'_>,
    output: &mut Vec<u8>,
) -> Result<(), ResultCode> {
    let write = Write::check(namespace, request)?;
    namespace
        .transact(worker, &[request.digest], WhenHot::Refuse, async |transaction| {
            let found = write.find(transaction).await?;
            let previous = found.as_ref().map(Found::previous);
            write.check_against(previous.as_ref())?;
            match write.apply(previous.as_ref(), namespace.now_ms(), output)? {
                Some(record) => transaction.put(record),
                None => transaction.delete(request.digest),
            }
            Ok(())
        })
        .await
}

/// As much of the stored record as a write needs.
enum Found<'a> {
    Summary(Summary<'a>),
    Record(Loaded),
}

/// The version that a write supersedes, with what was not fetched left empty.
#[derive(Default)]
struct Previous<'a> {
    generation: u16,
    set: &'a [u8],
    expires_ms: Option<u64>,
    key: Option<&'a [u8]>,
    value: &'a [u8],
}

impl Found<'_> {
    fn previous(&self) -> Previous<'_> {
        match *self {
            Self::Summary(Summary { generation, set, .. }) => {
                Previous { generation, set, ..Previous::default() }
            }
            Self::Record(ref loaded) => {
                let Record { header, key, value, .. } = loaded.record();
                let Header { generation, set, expires_ms, .. } = header;
                Previous { generation, set, expires_ms, key, value }
            }
        }
    }
}

/// A write whose operations are valid in themselves.
struct Write<'a> {
    request: &'a Request<'a>,
    lifetime: Lifetime,
    replaces: bool,
    must_exist: bool,
}

impl<'a> Write<'a> {
    fn check(namespace: &Namespace, request: &'a Request<'a>) -> Result<Self, ResultCode> {
        let replaces = request.has(Flags::CREATE_OR_REPLACE | Flags::REPLACE_ONLY);
        let reads_all = request.has(Flags::GET_ALL);
        let mut must_exist = request.has(Flags::UPDATE_ONLY | Flags::REPLACE_ONLY);
        let (mut ops, mut reads) = (0, 0);
        for op in request.message.ops() {
            let has_value = op.particle != particle::NULL;
            let allowed = match op.kind {
                op::READ => request.has(Flags::READ) && (!reads_all || op.name.is_empty()),
                op::WRITE => has_value || !replaces,
                op::TOUCH | op::DELETE => !replaces,
                _ => has_value && !replaces,
            };
            require(allowed, ResultCode::PARAMETER)?;
            if !matches!(op.kind, op::READ | op::TOUCH | op::DELETE) {
                value::check(op.particle, op.data)?;
            }
            ops += 1;
            reads += usize::from(op.kind == op::READ);
            must_exist |= op.kind == op::TOUCH;
        }
        require(ops > 0, ResultCode::PARAMETER)?;
        // A client could not tell where "every bin" ends among other results.
        let has_one_result = reads == 1 && !request.has(Flags::RESPOND_ALL_OPS);
        require(!reads_all || has_one_result, ResultCode::PARAMETER)?;
        let lifetime = Lifetime::parse(request.message.header.ttl, namespace.config().default_ttl)?;
        Ok(Self { request, lifetime, replaces, must_exist })
    }

    async fn find<'t>(&self, transaction: &Transaction<'t>) -> Result<Option<Found<'t>>, Error> {
        let digest = &self.request.digest;
        let mut summary = None;
        if self.replaces {
            summary = self.or_if_damaged(transaction.summary(digest).await, None)?;
            if !summary.as_ref().is_some_and(|summary| self.needs_more_than(summary)) {
                return Ok(summary.map(Found::Summary));
            }
        }
        let found = transaction.read(digest).await.map(|loaded| loaded.map(Found::Record));
        self.or_if_damaged(found, summary.map(Found::Summary))
    }

    /// Whether a replacing write carries over, or compares, something that only the device has.
    fn needs_more_than(&self, summary: &Summary<'_>) -> bool {
        (summary.expires && self.lifetime.keeps_expiry)
            || (summary.has_key && (self.request.key.is_none() || self.request.has_doubtful_key()))
    }

    /// Replacing, with no condition attached, is one way to be rid of a damaged record.
    fn or_if_damaged<T>(&self, found: Result<T, Error>, fallback: T) -> Result<T, Error> {
        let request = self.request;
        let is_conditional =
            || self.must_exist || request.has(Flags::CREATE_ONLY) || request.checks_generation();
        match found {
            Err(Error::Damaged) if self.replaces && !is_conditional() => Ok(fallback),
            found => found,
        }
    }

    fn check_against(&self, previous: Option<&Previous<'_>>) -> Result<(), ResultCode> {
        let request = self.request;
        let Some(previous) = previous else {
            require(!self.must_exist, ResultCode::NOT_FOUND)?;
            return request.check_generation(0);
        };
        require(!request.has(Flags::CREATE_ONLY), ResultCode::EXISTS)?;
        request.check_generation(previous.generation)?;
        require(request.set == previous.set, ResultCode::PARAMETER)?;
        request.check_key(previous.key)
    }

    /// Writes the reply and gives the new version, or `None` if no bin is left.
    fn apply(
        &self,
        previous: Option<&Previous<'_>>,
        now_ms: u64,
        output: &mut Vec<u8>,
    ) -> Result<Option<OwnedRecord>, ResultCode> {
        let request = self.request;
        let mut bins = Bins::default();
        if let Some(previous) = previous.filter(|_| !self.replaces) {
            bins.load(previous.value)?;
        }
        let mut reply = Reply::new(output);
        for op in request.message.ops() {
            match op.kind {
                op::TOUCH => {}
                op::READ if request.has(Flags::GET_ALL) => {
                    bins.iter().try_for_each(|bin| reply.bin(bin))?;
                }
                op::READ => reply.named_bin(request, &op, &mut bins)?,
                op::DELETE => {
                    bins = Bins::default();
                    reply.no_value(request, &op)?;
                }
                _ => {
                    bins.apply(&op)?;
                    reply.no_value(request, &op)?;
                }
            }
        }

        let header = self.next_header(previous, now_ms);
        let record = bins.encode(&header, request.key.or(previous.and_then(|it| it.key)))?;
        match (&record, previous) {
            (Some(_), _) => reply.finish(header.generation, header.expires_ms),
            // A replace that wrote no bin must not turn into a delete.
            (None, Some(_)) if !self.replaces => reply.finish(0, None),
            (None, _) => return Err(ResultCode::NOT_FOUND),
        }
        Ok(record)
    }

    fn next_header(&self, previous: Option<&Previous<'_>>, now_ms: u64) -> Header<'a> {
        Header {
            digest: self.request.digest,
            // Generation 0 stands for "no record", so 65,535 is followed by 1.
            generation: previous.and_then(|it| it.generation.checked_add(1)).unwrap_or(1),
            updated_ms: now_ms,
            expires_ms: match previous {
                Some(previous) if self.lifetime.keeps_expiry => previous.expires_ms,
                _ => self.lifetime.expires_ms(now_ms),
            },
            set: self.request.set,
        }
    }
}
