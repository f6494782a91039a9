//! The faults are real: if they were not, the other tests would pass for no reason.

use e2e::transport::Transport;

use crate::rig::*;

#[tokio::test]
async fn the_proxy_loses_what_it_says_it_loses() {
    let rig = Rig::new("proxy", 1).await;
    let brief = Duration::from_millis(300);
    for http2 in [false, true] {
        let transport = Transport::new(&rig.plane().certificate.cert_pem, http2);
        let client = Client::new(transport, rig.proxy.url(), &rig.plane().admin_token);
        for (name, fault, code, lands) in [
            ("refused", Fault::Refuse(429), Some(429), false),
            ("swallowed", Fault::Swallow, None, false),
            ("held", Fault::HoldReply, None, true),
            ("lost", Fault::LoseReply, Some(0), true),
        ] {
            let key = format!("proxy-0/{name}-{http2}");
            let injection = rig.proxy.inject(fault, Call::is_write);
            let settled = async {
                injection.wait_hits(1).await;
                let there = async || rig.api.get(SECRET, &key).await.is_some();
                eventually(name, async || there().await == lands).await;
                tokio::time::sleep(brief).await;
                assert_eq!(there().await, lands, "{name}");
            };
            let body = secret(&key, &[]);
            let create = client.try_create(&body);
            match code {
                Some(code) => assert_eq!(tokio::join!(create, settled).0.unwrap_err().code, code),
                None => tokio::select! {
                    reply = create => panic!("{name} was answered: {reply:?}"),
                    () = settled => {}
                },
            }
        }

        let mut watch = client.watch(&CONFIG_MAP.within("proxy-0")).await;
        rig.api
            .create(&config_map(&format!("proxy-0/heard-{http2}"), &[]))
            .await;
        watch.next().await;
        rig.proxy.set_network(Network::Silent).await;
        rig.proxy.set_network(Network::Up).await;
        rig.api
            .create(&config_map(&format!("proxy-0/unheard-{http2}"), &[]))
            .await;
        assert!(watch.next_within(brief).await.is_none());
    }
}
