// This folder is plain JavaScript on Node's own modules: it also fetches the Node and the tools that the rest needs.

export type Environment = Record<string, string | undefined>;

export interface InstallOptions {
  /** Told about each step of an installation, and nothing when all is there. Default: lines on stderr. */
  progress?: (message: string) => void;
  /** Default: this process's. */
  env?: Environment;
}

export interface Settings {
  /** For the package managers that we run. */
  env: Environment;
  searchPath: string[];
  cacheDir: string;
  mirror: string | undefined;
  progress: (message: string) => void;
}

export interface Program {
  /** Older copies are passed over. Without it, any copy that runs will do. */
  oldest?: string;
  /** Default: `--version`. */
  versionArgs?: string[];
  /** Other names, or absolute paths, that it goes by. */
  aliases?: string[];
  /** In order of preference. */
  suppliers: Supplier[];
  /** What to do when no supplier has it. */
  advice: string;
}

export interface Supplier {
  /** Its folder in the cache. It holds the pinned version, so a new pin installs afresh. */
  id: string;
  label: string;
  /** Where the programs lie within the folder. */
  bin: string;
  /** Fills an empty folder, which is never moved afterwards. */
  install(folder: string, settings: Settings): Promise<void>;
}
