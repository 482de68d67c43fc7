//! Tells the variables that set up a machine from those that may hold a secret.

/// Well-known names that many programs read. Any other name may hold a secret.
#[rustfmt::skip]
const ORDINARY: &[&str] = &[
    // The way out to the network.
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FTP_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY",
    "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_NOPROXY",
    // Whom TLS trusts.
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE", "PIP_CERT", "NPM_CONFIG_CAFILE", "UV_NATIVE_TLS",
    // The user and the machine.
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "HOSTNAME", "PWD", "TERM", "COLORTERM", "NO_COLOR", "DISPLAY",
    "WAYLAND_DISPLAY", "TMPDIR", "TMP", "TEMP", "TZ", "LANG", "LANGUAGE", "CI",
    // Toolchains.
    "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "NODE_PATH", "NODE_ENV", "NODE_OPTIONS", "NVM_DIR", "NPM_CONFIG_CACHE",
    "NPM_CONFIG_PREFIX", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "UV_CACHE_DIR", "JAVA_HOME",
    "GOPATH", "GOROOT", "CARGO_HOME", "RUSTUP_HOME", "DOTNET_ROOT", "AWS_REGION", "AWS_DEFAULT_REGION",
];
/// The locale, and the desktop's folders.
const ORDINARY_PREFIXES: [&str; 2] = ["LC_", "XDG_"];

pub(super) fn is_ordinary(name: &str) -> bool {
    ORDINARY.iter().any(|known| known.eq_ignore_ascii_case(name))
        || ORDINARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
