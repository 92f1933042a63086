//! A socket that trades one frame for another.

use std::io::{self, ErrorKind};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};

use crate::aerospike::wire::Malformed;
use crate::aerospike::wire::frame::{HEADER_BYTES, Header, Kind};

/// Enough for a typical reply to take one read.
const READ_BYTES: usize = 16 << 10;

pub async fn connect(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// Sends the frame in `buffer`, and gives the body of the reply that replaces it there.
pub async fn exchange<'a>(
    socket: &mut TcpStream,
    buffer: &'a mut Vec<u8>,
    reply: Kind,
) -> io::Result<&'a [u8]> {
    socket.write_all(buffer).await?;
    buffer.clear();
    loop {
        buffer.reserve(READ_BYTES);
        if socket.read_buf(buffer).await? == 0 {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the server hung up"));
        }
        let Some(header) = Header::parse(buffer).map_err(invalid)? else { continue };
        if header.kind != reply || buffer.len() > header.frame_bytes() {
            return Err(invalid(Malformed));
        }
        if buffer.len() == header.frame_bytes() {
            return Ok(&buffer[HEADER_BYTES..]);
        }
    }
}

fn invalid(cause: Malformed) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}
