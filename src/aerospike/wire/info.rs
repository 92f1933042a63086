//! Info frames. A request is one command a line; its reply is `command\tanswer` on each line.

use super::frame::{self, Kind};

/// Appends a frame that asks `commands`.
pub fn write_request(out: &mut Vec<u8>, commands: &[&str]) {
    frame::write(out, Kind::Info, |out| {
        for command in commands {
            out.extend_from_slice(command.as_bytes());
            out.push(b'\n');
        }
    });
}

/// The commands in the body of a request.
pub fn commands(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    body.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

/// Each command and its answer in the body of a reply.
pub fn answers(body: &str) -> impl Iterator<Item = (&str, &str)> {
    body.split_terminator('\n').map(|line| line.split_once('\t').unwrap_or((line, "")))
}
