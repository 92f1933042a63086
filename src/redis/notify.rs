//! Keyspace notifications.

use super::Service;
pub use crate::config::EventClass as Class;
use crate::engine::Ticket;

/// Publishes an event if its class is turned on. Subscribers get it once `after` are durable.
pub fn announce(
    service: &Service,
    class: Class,
    event: &str,
    db: u8,
    key: &[u8],
    after: &[Ticket],
) {
    let wanted = service.settings.keyspace_events();
    if !wanted.intersects(class) || !service.pubsub.has_subscribers() {
        return;
    }
    let mut digits = itoa::Buffer::new();
    let db = digits.format(db).as_bytes();
    let event = event.as_bytes();
    for (form, prefix, subject, message) in [
        (Class::KEYSPACE, b"__keyspace@", key, event),
        (Class::KEYEVENT, b"__keyevent@", event, key),
    ] {
        if wanted.contains(form) {
            service.pubsub.publish(&[prefix, db, b"__:", subject].concat(), message, false, after);
        }
    }
}
