use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_blocking, spawn_local};
use tokio::time::timeout;

use super::accept::STRANGERS;
use super::*;
use crate::io::simulated::Network;
use crate::io::{Disk, Reactor};

const SECRET: &str = "sixteen bytes or more";

fn real(cluster: &str, secret: &str, node: u64) -> (Fabric, String) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = port.local_addr().unwrap().to_string();
    (Fabric::new(cluster, &Secret(secret.into()), NodeId(node), port).unwrap(), address)
}

/// Has `fabric` send back whatever it is sent. Gives the peer and purpose of each channel.
fn echo(fabric: Fabric, io: &Io) -> mpsc::UnboundedReceiver<(NodeId, Purpose)> {
    let (io, (tell, told)) = (io.clone(), mpsc::unbounded_channel());
    spawn_local(async move {
        let deal = |arrival: Arrival| {
            let channel = arrival.open(&io).unwrap();
            drop(tell.send((channel.peer(), channel.purpose().clone())));
            spawn_local(async move {
                let mut input = BytesMut::new();
                while channel.receive(&mut input).await? {
                    channel.send(&mut input.split().to_vec()).await?;
                }
                io::Result::Ok(())
            });
        };
        fabric.accept(&io, deal).await
    });
    told
}

async fn expect_echoes(channel: &Channel) {
    for length in [1, 16 << 10, (16 << 10) + 1, 3 << 20, 5] {
        let mut sent = vec![0; length];
        fastrand::fill(&mut sent);
        let (mut output, mut input) = (sent.clone(), BytesMut::new());
        let receive = async {
            while input.len() < length {
                assert!(channel.receive(&mut input).await.unwrap());
            }
        };
        tokio::join!(channel.send(&mut output), receive).0.unwrap();
        assert!(output.is_empty() && input == sent);
    }
}

#[test]
fn carries_bytes_from_either_kind_of_worker() {
    Reactor::portable().unwrap().run(async |io| {
        let ((callee, address), (caller, _)) = (real("a", SECRET, 1), real("a", SECRET, 2));
        let (mut arrivals, timers) = (echo(callee, &io), tokio::runtime::Handle::current());
        let by_name = address.replace("127.0.0.1", "localhost");
        let channel = caller.connect(&io, &by_name, None, Purpose::Aerospike).await.unwrap();
        assert_eq!((channel.peer(), channel.version()), (NodeId(1), 1));
        assert_eq!(arrivals.recv().await, Some((NodeId(2), Purpose::Aerospike)));
        expect_echoes(&channel).await;
        assert!(caller.connect(&io, &address, Some(NodeId(3)), Purpose::Control).await.is_err());

        let on_ring = spawn_blocking(move || {
            // Where io_uring is denied, there is no such worker.
            let Ok(reactor) = Reactor::ring(timers) else { return };
            reactor.run(async |io| {
                let channel = caller.connect(&io, &address, Some(NodeId(1)), Purpose::Control);
                expect_echoes(&channel.await.unwrap()).await;
            });
        });
        on_ring.await.unwrap();
    });
}

#[test]
fn both_sides_name_what_differs() {
    Reactor::portable().unwrap().run(async |io| {
        let mut newer = real("a", SECRET, 2).0;
        newer.greeting.versions = 2..=3;
        let callers = [
            (real("a", "some other long secret", 2).0, "`secret`"),
            (real("b", SECRET, 2).0, "`name`"),
            (newer, "fabric versions"),
        ];
        let (callee, address) = real("a", SECRET, 1);
        let call_all = async {
            for (caller, cause) in callers {
                let error = caller.connect(&io, &address, None, Purpose::Control).await.err();
                assert_eq!(error.map(|it| it.kind()), Some(ErrorKind::PermissionDenied));
                let has_warned = |it: &Fabric| it.warned.lock().keys().any(|it| it.contains(cause));
                assert!(has_warned(&caller), "{cause}");
                while !has_warned(&callee) {
                    tokio::task::yield_now().await;
                }
            }
        };
        tokio::select! {
            _ = callee.accept(&io, |_| panic!("one was let in")) => unreachable!(),
            ended = timeout(Duration::from_secs(60), call_all) => ended.unwrap(),
        }
    });
}

#[test]
fn strangers_are_dropped_and_shut_nobody_out() {
    Reactor::portable().unwrap().run(async |io| {
        let ((callee, address), (caller, _)) = (real("a", SECRET, 1), real("a", SECRET, 2));
        let mut arrivals = echo(callee, &io);
        let target = address.clone();
        let crowd = spawn_blocking(move || {
            let connect = || TcpStream::connect(&target).unwrap();
            let mut talker = connect();
            talker.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
            drop(talker.read_to_end(&mut Vec::new()));
            let mut idle: Vec<_> = (0..=STRANGERS).map(|_| connect()).collect();
            assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
            idle
        });
        let _idle = crowd.await.unwrap();
        caller.connect(&io, &address, None, Purpose::Control).await.unwrap();
        assert_eq!(arrivals.recv().await, Some((NodeId(2), Purpose::Control)));
    });
}

#[tokio::test(start_paused = true)]
async fn a_simulated_network_fails_as_a_real_one_does() {
    const WAIT: Duration = Duration::from_secs(5);
    let (network, io) = (Network::new(7), Io { disk: Rc::new(Disk::simulated()) });
    let start = |address, node| Fabric::simulated("a", NodeId(node), network.host(address));
    let mut caller = start("one", 1);
    caller.greeting.versions = 1..=2;
    let connect = || caller.connect(&io, "two", None, Purpose::Control);
    let hear = async |channel: &Channel| {
        let heard = timeout(WAIT, channel.receive(&mut BytesMut::new())).await;
        heard.ok().map(|it| it.map_err(|error| error.kind()))
    };
    let test = async {
        assert_eq!(connect().await.err().unwrap().kind(), ErrorKind::ConnectionRefused);
        echo(start("two", 2), &io);
        let channel = connect().await.unwrap();
        assert_eq!(channel.version(), 1);
        expect_echoes(&channel).await;
        assert_eq!(network.traffic("one").sent_bytes, network.traffic("two").received_bytes);

        network.cut("two", "one");
        channel.send(&mut vec![1]).await.unwrap();
        assert_eq!(hear(&channel).await, None);
        assert!(timeout(WAIT, connect()).await.is_err());
        network.heal("two", "one");
        assert_eq!(hear(&channel).await, Some(Ok(true)));

        network.cut_power("two");
        assert_eq!(hear(&channel).await, None);
        echo(start("two", 2), &io);
        assert_eq!(hear(&channel).await, None);
        channel.send(&mut vec![1]).await.unwrap();
        assert_eq!(hear(&channel).await, Some(Err(ErrorKind::ConnectionReset)));

        let channel = connect().await.unwrap();
        network.reset("one", "two");
        assert_eq!(hear(&channel).await, Some(Err(ErrorKind::ConnectionReset)));

        let channel = connect().await.unwrap();
        network.cut("one", "two");
        let given_up = channel.receive(&mut BytesMut::new()).await;
        assert_eq!(given_up.unwrap_err().kind(), ErrorKind::TimedOut);
        network.heal_all();

        let channel = connect().await.unwrap();
        network.kill("two");
        assert_eq!(hear(&channel).await, Some(Ok(false)));
    };
    LocalSet::new().run_until(test).await;
}
