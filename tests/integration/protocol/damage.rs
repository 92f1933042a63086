//! What clients can do with a record whose bytes have rotted on the device.

use std::fs;
use std::os::unix::fs::FileExt;

use drumlin::aerospike::wire::{Flags, ResultCode, field};

use crate::common::{IO_PATHS, Node, Server};
use crate::connection::{Command, Connection};

const VALUE: &[u8] = b"a value that is about to rot";

fn damage_every_value(server: &Server) {
    let path = server.node.path("test.dat");
    let (bytes, file) =
        (fs::read(&path).unwrap(), fs::File::options().write(true).open(path).unwrap());
    for (offset, _) in (0..).zip(bytes.windows(VALUE.len())).filter(|(_, bytes)| *bytes == VALUE) {
        file.write_all_at(b"?", offset).unwrap();
    }
    file.sync_data().unwrap();
}

#[test]
fn a_damaged_record_is_never_served_but_can_be_replaced_or_deleted() {
    for io in IO_PATHS {
        let node = Node::new(io, "files = ['test.dat']\nfilesize = '64MiB'");
        let server = Server { process: node.start(), node };
        let mut connection = Connection::open(&server);
        // Its stored key makes a replacing write read this record.
        connection.run(&Command::put("a", VALUE).with_field(field::KEY, b"\x03a"));
        connection.run(&Command::put("b", VALUE));
        damage_every_value(&server);

        let put = || Command::put("a", b"new");
        for command in [Command::get("a"), put(), put().with_flags(Flags::REPLACE_ONLY)] {
            assert_eq!(connection.result_of(&command), ResultCode::SERVER_ERROR);
        }
        let replaced = connection.run(&put().with_flags(Flags::CREATE_OR_REPLACE));
        assert_eq!(replaced.header.generation, 2);
        assert_eq!(connection.run(&Command::get("a")).values, [b"new"]);
        connection.run(&Command::delete("b"));
        assert_eq!(connection.result_of(&Command::get("b")), ResultCode::NOT_FOUND);
    }
}
