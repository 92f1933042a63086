//! One Aerospike client's conversation: bytes in, through the protocol, bytes out.

use std::io;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};

use crate::aerospike::{Service, Session, Step};
use crate::engine::Worker;
use crate::io::Socket;

/// Replies to pipelined requests are sent once this much has gathered.
const SEND_BYTES: usize = 32 << 10;
/// Or once the first has waited this long, as behind a rate limit they gather slowly.
const SEND_DELAY: Duration = Duration::from_millis(10);

pub async fn converse(
    socket: Socket,
    mut session: Session,
    service: &Service,
    worker: &Worker,
) -> io::Result<()> {
    let (mut input, mut output) = (BytesMut::new(), Vec::new());
    'connection: while socket.receive(&mut input).await? {
        let mut gathering_since = None;
        while !input.is_empty() {
            match session.step(service, worker, &input, &mut output).await {
                Step::Consumed(length) => input.advance(length),
                Step::NeedMore => break,
                Step::Close => break 'connection,
            }
            if !input.is_empty() {
                let now = Instant::now();
                let waited = now - *gathering_since.get_or_insert(now);
                if output.len() >= SEND_BYTES || waited >= SEND_DELAY {
                    socket.send(&mut output).await?;
                    gathering_since = Some(now);
                }
                // A long pipeline served from memory would otherwise never let others run.
                tokio::task::coop::consume_budget().await;
            }
        }
        socket.send(&mut output).await?;
    }
    socket.send(&mut output).await?;
    socket.close().await
}
