// IP addresses and CIDRs.
import { isIP } from 'node:net';
import { fail, func, instanceOf, method, STRING, type Overload } from '../overload.ts';
import { Opaque } from '../values.ts';

class Ip extends Opaque {
  readonly type = 'net.IP';
  readonly width: 32 | 128;
  readonly bits: bigint;

  constructor(width: 32 | 128, bits: bigint) {
    super();
    this.width = width;
    this.bits = bits;
  }
  equals(other: this): boolean {
    return this.width === other.width && this.bits === other.bits;
  }
  /** With all but its first bits cleared. */
  masked(length: number): Ip {
    const rest = BigInt(this.width - length);
    return new Ip(this.width, (this.bits >> rest) << rest);
  }
  override toString(): string {
    const hex = this.bits.toString(16).padStart(this.width / 4, '0');
    return this.width === 32 ? Buffer.from(hex, 'hex').join('.') : canonical(hex.match(/.{4}/g)!.join(':'));
  }
}

class Cidr extends Opaque {
  readonly type = 'net.CIDR';
  readonly ip: Ip;
  readonly length: number;

  constructor(ip: Ip, length: number) {
    super();
    this.ip = ip;
    this.length = length;
  }
  equals(other: this): boolean {
    return this.length === other.length && this.ip.equals(other.ip);
  }
  contains(ip: Ip, length: number = ip.width): boolean {
    return length >= this.length && ip.masked(this.length).equals(this.ip.masked(this.length));
  }
}

/** An IPv6 address in its one short form. */
const canonical = (address: string): string => new URL(`http://[${address}]`).hostname.slice(1, -1);

/** Kubernetes refuses a zone, leading zeros in IPv4, and IPv4 that is mapped into IPv6. */
function parseIp(text: string): Ip | undefined {
  const family = text.includes('%') ? 0 : isIP(text);
  if (family === 0) return undefined;
  if (family === 4) return new Ip(32, BigInt(Buffer.from(text.split('.').map(Number)).readUInt32BE()));
  const [head, tail = ''] = canonical(text)
    .split('::')
    .map((half) => half.replace(/(\w+):?/g, (_, group: string) => group.padStart(4, '0')));
  const bits = BigInt(`0x${head!.padEnd(32 - tail.length, '0')}${tail}`);
  return bits >> 32n === 0xffffn ? undefined : new Ip(128, bits);
}

function parseCidr(text: string): Cidr | undefined {
  const [, address = '', length] = /^(.*)\/(0|[1-9]\d*)$/.exec(text) ?? [];
  const ip = parseIp(address);
  return ip && Number(length) <= ip.width ? new Cidr(ip, Number(length)) : undefined;
}

const toIp = (text: string): Ip => parseIp(text) ?? fail('the text is no IP address');
const toCidr = (text: string): Cidr => parseCidr(text) ?? fail('the text is no CIDR');
const containsCidr = (outer: Cidr, { ip, length }: Cidr): boolean => outer.contains(ip, length);

const within =
  (...ranges: string[]) =>
  (ip: Ip): boolean =>
    ranges.some((range) => toCidr(range).contains(ip));

const UNSPECIFIED = ['0.0.0.0/32', '::/128'];
const LOOPBACK = ['127.0.0.0/8', '::1/128'];
const LINK_LOCAL = ['169.254.0.0/16', 'fe80::/10'];
const isSpecial = within(...UNSPECIFIED, ...LOOPBACK, ...LINK_LOCAL, '224.0.0.0/4', 'ff00::/8', '255.255.255.255/32');

const [IP, CIDR] = [instanceOf(Ip), instanceOf(Cidr)];

export const NETWORK: Overload[] = [
  func('ip', [STRING], toIp),
  func('isIP', [STRING], (text) => parseIp(text) !== undefined),
  func('ip.isCanonical', [STRING], (text) => String(toIp(text)) === text),
  func('string', [IP], String),
  method('family', [IP], ({ width }) => (width === 32 ? 4n : 6n)),
  method('isUnspecified', [IP], within(...UNSPECIFIED)),
  method('isLoopback', [IP], within(...LOOPBACK)),
  method('isLinkLocalUnicast', [IP], within(...LINK_LOCAL)),
  method('isLinkLocalMulticast', [IP], (ip) => within('224.0.0.0/24')(ip) || ((ip.bits >> 112n) & 0xff0fn) === 0xff02n),
  method('isGlobalUnicast', [IP], (ip) => !isSpecial(ip)),

  func('cidr', [STRING], toCidr),
  func('isCIDR', [STRING], (text) => parseCidr(text) !== undefined),
  func('string', [CIDR], ({ ip, length }) => `${ip}/${length}`),
  method('containsIP', [CIDR, IP], (cidr, ip) => cidr.contains(ip)),
  method('containsIP', [CIDR, STRING], (cidr, text) => cidr.contains(toIp(text))),
  method('containsCIDR', [CIDR, CIDR], containsCidr),
  method('containsCIDR', [CIDR, STRING], (cidr, text) => containsCidr(cidr, toCidr(text))),
  method('ip', [CIDR], ({ ip }) => ip),
  method('masked', [CIDR], ({ ip, length }) => new Cidr(ip.masked(length), length)),
  method('prefixLength', [CIDR], ({ length }) => BigInt(length)),
];
