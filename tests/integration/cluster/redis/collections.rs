//! Values of many pages, as their masters fail and return.

use super::*;

const ELEMENTS: usize = 3000;

fn element(number: usize) -> String {
    format!("{number:0100}")
}

/// Through a node, adds a share of elements to each collection.
fn grow(client: &mut Client, share: usize) {
    client.insist("DBSIZE");
    let numbers: Vec<_> = (share * ELEMENTS..(share + 1) * ELEMENTS).collect();
    let requests = numbers.chunks(500).flat_map(|numbers| {
        let elements: Vec<_> = numbers.iter().map(|it| element(*it)).collect();
        let scored: Vec<_> = numbers.iter().map(|it| format!("{it} {}", element(*it))).collect();
        [
            format!("RPUSH list {}", elements.join(" ")),
            format!("ZADD ranks {}", scored.join(" ")),
            format!("APPEND text {}", elements.concat()),
        ]
    });
    assert!(client.pipeline(requests).iter().all(|reply| matches!(reply, Value::Integer(_))));
    assert_eq!(client.run(&format!("LTRIM list -{ELEMENTS} -1")), "OK");
    // Each time, one whole value is replaced and its pages let go.
    assert_eq!(client.run("COPY list {list}copy REPLACE"), "1");
}

fn check(client: &mut Client, shares: usize) {
    let all: Vec<_> = (0..shares * ELEMENTS).map(element).collect();
    assert_eq!(client.insist("DBSIZE"), "4");
    assert!(client.run("GET text") == &*all.concat());
    assert!(client.run("ZRANGE ranks 0 -1") == &*format!("[{}]", all.join(", ")));
    let last = format!("[{}]", all[all.len() - ELEMENTS..].join(", "));
    assert!(client.run("LRANGE list 0 -1") == &*last);
    assert!(client.run("LRANGE {list}copy 0 -1") == &*last);
}

#[test]
fn paged_values_survive_each_node_dying_and_catching_up() {
    let modes = [STANDALONE, PROXY];
    let mut cluster = three_nodes(&modes);
    modes.iter().for_each(|mode| grow(&mut cluster.client(0, mode), 0));
    for number in 0..3 {
        cluster.kill(number);
        for mode in modes {
            let mut client = cluster.client((number + 1) % 3, mode);
            check(&mut client, number + 1);
            grow(&mut client, number + 1);
        }
        cluster.restart(number);
        cluster.settle();
    }
    modes.iter().for_each(|mode| check(&mut cluster.client(2, mode), 4));
    cluster.run(0, "check").unwrap();
}
