//! The cryptography of the clients that reach anything but the API server.

/// reqwest takes the process's provider.
pub fn install_provider() {
    // An error says that there is one already.
    #[expect(deprecated, reason = "the API server is reached with ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
