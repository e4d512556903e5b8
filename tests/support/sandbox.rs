//! A throwaway user account with real OpenCode, a tmux server of its own and the scripted model.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use serde_json::{Value, json};

use super::model::{self, Model};
use super::processes::{self, Process};
use super::telegram::Telegram;
use super::{Project, Run, free_port, serial, wait_until};

const TOOL_NAMES: [&str; 5] = ["agentp", "ocmux", "tgagentp", "opencode-launch", "nvims"];
const OFFLINE: [&str; 7] =
    ["AUTOUPDATE", "CLAUDE_CODE", "DEFAULT_PLUGINS", "EXTERNAL_SKILLS", "FREE_MODELS", "LSP_DOWNLOAD", "MODELS_FETCH"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generation {
    One = 1,
    Two = 2,
}

pub struct Sandbox {
    pub generation: Generation,
    pub root: PathBuf,
    pub home: PathBuf,
    /// The whole environment of whatever runs here.
    pub env: BTreeMap<String, String>,
    pub password: String,
    /// Stands in for 4096.
    pub default_port: u16,
    pub model: Model,
    /// It accepts `Sandbox::BOT_TOKEN`, which is not in `env`.
    pub telegram: Telegram,
}

/// The program under test.
pub fn binary() -> PathBuf {
    let built = option_env!("CARGO_BIN_EXE_agentp").map(PathBuf::from);
    let path = env::var_os("AGENTP_BINARY").map(PathBuf::from).or(built).expect("set AGENTP_BINARY, or use make");
    path.canonicalize().unwrap()
}

/// The programs that `tests/tools.sh` fetched under this name.
pub fn tool_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("target/tools/{name}/bin"));
    assert!(folder.is_dir(), "{} is missing; use make, which fetches it with tests/tools.sh", folder.display());
    folder
}

impl Sandbox {
    pub const BOT_TOKEN: &str = "1000:stand-in";

    /// Nothing runs in it yet.
    pub fn new(generation: Generation) -> Sandbox {
        // In /tmp, because the path of a socket must be short.
        let root = tempfile::Builder::new().prefix("agentp").tempdir_in("/tmp").unwrap().keep().canonicalize().unwrap();
        processes::remove_at_exit(&root);
        let mut sandbox = Sandbox {
            generation,
            home: root.join("home"),
            env: BTreeMap::new(),
            password: format!("secret-{}", root.file_name().unwrap().display()),
            default_port: free_port(),
            model: Model::start(),
            telegram: Telegram::start(Sandbox::BOT_TOKEN),
            root,
        };
        sandbox.env = sandbox.environment();
        sandbox.install_programs();
        sandbox.furnish_home();
        sandbox
    }

    /// A served project gets no window and no TUI.
    pub fn without_tmux(generation: Generation) -> Sandbox {
        let mut sandbox = Sandbox::new(generation);
        sandbox.hide_program("tmux");
        sandbox
    }

    /// One for all tests, with a server on its default port and no tmux. Work in a `new_project`, and stop nothing.
    pub fn shared(generation: Generation) -> &'static Sandbox {
        static SHARED: [OnceLock<Sandbox>; 2] = [OnceLock::new(), OnceLock::new()];
        SHARED[generation as usize - 1].get_or_init(|| {
            let sandbox = Sandbox::new(generation);
            sandbox.project("server").start_by_hand(sandbox.default_port);
            sandbox
        })
    }

    fn environment(&self) -> BTreeMap<String, String> {
        let inside = |name: &str| self.root.join(name).display().to_string();
        let own = [
            ("HOME", inside("home")),
            ("PATH", format!("{}:{}", inside("bin"), env::var("PATH").unwrap())),
            ("TMPDIR", inside("tmp")),
            ("TMUX_TMPDIR", inside("tmp")),
            ("TGAGENTP_TMP", inside("tmp")),
            ("SHELL", "/bin/bash".into()),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm-256color".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("OPENCODE_SERVER_PASSWORD", self.password.clone()),
            ("AGENTP_DEFAULT_PORT", self.default_port.to_string()),
            ("TELEGRAM_API_URL", self.telegram.url().into()),
        ];
        let offline = OFFLINE.map(|name| (format!("OPENCODE_DISABLE_{name}"), "1".into()));
        // Bun's top compiler and its collector take a quarter of a short-lived OpenCode's CPU time.
        let thrift = [("BUN_JSC_useFTLJIT", "0"), ("BUN_JSC_numberOfGCMarkers", "1"), ("BUN_GC_TIMER_DISABLE", "1")];
        let thrift = thrift.map(|(name, value)| (name, value.into()));
        let own = own.into_iter().chain(thrift.into_iter().filter(|_| cfg!(test)));
        own.map(|(name, value)| (name.into(), value)).chain(offline).collect()
    }

    fn install_programs(&self) {
        fs::create_dir(self.root.join("tmp")).unwrap();
        // Left to itself, every sandbox's server would go for port 4096, and a dead one's would soon be another's.
        self.add_serve_arguments("--port $((20000 + $$ % 12000))");
        TOOL_NAMES.iter().for_each(|name| symlink(binary(), self.root.join("bin").join(name)).unwrap());
    }

    /// Has `opencode` add these shell words to each `serve` that names no port.
    pub fn add_serve_arguments(&self, words: &str) {
        let real = tool_folder(&format!("opencode-{}", self.generation as u8)).join("opencode");
        let add = format!(r#"case " $* " in *" --port "*|*" --service "*) ;; " serve "*) set -- "$@" {words} ;; esac"#);
        self.add_program("opencode", &format!("{add}\nexec '{}' \"$@\"", real.display()));
    }

    fn furnish_home(&self) {
        let path = format!("export PATH='{}'\n", self.env["PATH"]);
        self.write(".bashrc", &path);
        self.write(".bash_profile", &path);
        self.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n");
        // With these two, OpenCode 1 believes that its plugin package is installed.
        fs::create_dir_all(self.home.join(".config/opencode/node_modules")).unwrap();
        let lock = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}});
        self.write(".config/opencode/package-lock.json", lock.to_string());
        self.write(".config/opencode/service.json", json!({"hostname": "127.0.0.1", "port": free_port()}).to_string());
        self.configure(json!({}));
    }

    /// Writes OpenCode's configuration, in the form of 1.x, which 2.x reads too. These members replace the usual ones.
    pub fn configure(&self, members: Value) {
        let model = json!({
            "tool_call": true, "reasoning": true, "attachment": true,
            "modalities": {"input": ["text", "image", "pdf"], "output": ["text"]},
            "limit": {"context": model::CONTEXT, "output": 100_000}, "cost": {"input": 1, "output": 2},
            "variants": {"high": {"reasoningEffort": "high"}},
        });
        let mut config = json!({
            "share": "disabled", "autoupdate": false, "snapshot": false,
            "enabled_providers": ["mock"], "model": "mock/main", "small_model": "mock/main",
            "permission": {"bash": {"*": "allow", "touch *": "ask"}},
            "provider": {"mock": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": self.model.url(), "apiKey": "key-{env:MOCK_KEY}"},
                "models": {"main": model, "other": model, "fast@2025": model},
            }},
        });
        config.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        self.write(".config/opencode/opencode.json", config.to_string());
    }

    /// Makes OpenCode 2 use a server for each project, as OpenCode 1 does.
    pub fn disable_service(&self) {
        self.write(".config/opencode/service.json", r#"{"disabled":true}"#);
    }

    /// A file under HOME.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write(&self.home.join(name), content.as_ref());
    }

    /// A shell script at the front of PATH.
    pub fn add_program(&self, name: &str, script: &str) {
        let path = self.root.join("bin").join(name);
        write(&path, format!("#!/bin/sh\n{script}\n").as_bytes());
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A PATH with every other program, as if this one were not installed.
    pub fn path_without(&self, name: &str) -> String {
        static MAKING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let (folder, _alone) = (self.root.join(format!("without-{name}")), MAKING.lock());
        let search_path = if fs::create_dir(&folder).is_ok() { &self.env["PATH"] } else { "" };
        for program in env::split_paths(search_path).flat_map(fs::read_dir).flatten().flatten() {
            if program.file_name() != name && folder.join(program.file_name()).symlink_metadata().is_err() {
                symlink(program.path(), folder.join(program.file_name())).unwrap();
            }
        }
        folder.display().to_string()
    }

    pub fn hide_program(&mut self, name: &str) {
        self.env.insert("PATH".into(), self.path_without(name));
        self.furnish_home();
    }

    /// A git repository with one commit, at `~/projects/NAME`.
    pub fn project(&self, name: &str) -> Project<'_> {
        let project = self.folder(&format!("projects/{name}"));
        project.write("README", format!("{name} in {}\n", self.root.display()));
        project.shell("git init -q && git add . && git commit -qm Start").success();
        project
    }

    pub fn new_project(&self) -> Project<'_> {
        self.project(&format!("app{}", serial()))
    }

    /// A plain directory under HOME, made if need be. The empty name is HOME itself.
    pub fn folder(&self, name: &str) -> Project<'_> {
        let path = self.home.join(name);
        fs::create_dir_all(&path).unwrap();
        Project { sandbox: self, path: path.canonicalize().unwrap() }
    }

    /// Runs a program in HOME.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Run {
        Run::new(&self.env, &self.home, program, arguments)
    }

    /// What a command prints on the tmux server that holds the projects' windows.
    #[track_caller]
    pub fn tmux(&self, arguments: &[&str]) -> String {
        self.run("tmux", &[&["-u"], arguments].concat()).text()
    }

    /// Everything that runs here and whose command line holds this text.
    pub fn processes(&self, text: &str) -> Vec<Process> {
        let all = processes::of_sandbox(&self.root);
        all.iter().filter(|it| it.command.contains(text) && !it.is_copy_of_parent(&all)).cloned().collect()
    }

    /// Ends every OpenCode server here with SIGKILL.
    #[track_caller]
    pub fn crash_servers(&self) {
        let servers = self.processes("opencode serve");
        assert!(servers.iter().filter(|it| it.signal(libc::SIGKILL)).count() > 0, "no server is running");
        wait_until("the servers to die", || !self.processes("").iter().any(|it| servers.contains(it)));
    }

    pub fn default_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.default_port)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        processes::remove(&self.root);
    }
}

/// A script cannot run while a child that another thread is starting holds it open. The lock lasts just as long.
pub(super) fn write(path: &Path, content: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = fs::File::create(path).unwrap();
    file.write_all(content).unwrap();
    if content.starts_with(b"#!") {
        file.lock().unwrap();
        drop(file);
        fs::File::open(path).unwrap().lock_shared().unwrap();
    }
}
