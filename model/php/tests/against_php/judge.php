<?php
// Answers one question a line, "OPERATION HEX", with a line of hex, or "!" where PHP refuses.
declare(strict_types=1);
error_reporting(0);

enum Suit { case Hearts; case Spades; }

final class Magic
{
    public function __construct(private array $data = []) {}
    public function __serialize(): array { return $this->data; }
    public function __unserialize(array $data): void { $this->data = $data; }
}

final class Verbatim implements Serializable
{
    public function __construct(private string $body = '') {}
    public function serialize(): string { return $this->body; }
    public function unserialize(string $body): void { $this->body = $body; }
}

final class Nesting implements Serializable
{
    public function __construct(private mixed $inner = null) {}
    public function serialize(): string { return serialize($this->inner); }
    public function unserialize(string $body): void { $this->inner = unserialize($body); }
}

function parse(string $text): mixed
{
    $failed = false;
    set_error_handler(function (int $level, string $message) use (&$failed): bool {
        $failed = $failed || str_contains($message, 'Error at offset');
        return true;
    });
    $value = unserialize($text);
    restore_error_handler();
    return $failed || $text === '' ? throw new ValueError() : $value;
}

function field(string $text): string
{
    $envelope = parse($text);
    $value = is_array($envelope) ? $envelope['value'] ?? null : null;
    unset($envelope);
    gc_collect_cycles();
    return serialize($value);
}

/** A value that shares objects across Serializable bodies. */
function entangled(int $depth, array &$objects): mixed
{
    $children = function () use ($depth, &$objects): array {
        $list = [];
        for ($left = mt_rand(1, 3); $left > 0; $left--) {
            $list[] = entangled($depth - 1, $objects);
        }
        return $list;
    };
    return match (mt_rand($depth > 0 ? 0 : 3, 6)) {
        0 => $children(),
        1, 2 => $objects[] = new Nesting($children()),
        3 => $objects[] = (object) ['n' => mt_rand(0, 9)],
        4 => $objects[] = new Verbatim('abc'),
        default => $objects ? $objects[mt_rand(0, count($objects) - 1)] : Suit::Hearts,
    };
}

/** A request that holds an entangled value, then the value alone. */
function entangledPair(int $seed): string
{
    mt_srand($seed);
    $objects = [];
    $value = [entangled(3, $objects), entangled(3, $objects)];
    return serialize(['cmd' => 'set', 'key' => 'k', 'value' => $value]) . serialize($value);
}

function with17Digits(mixed $value): string
{
    ini_set('serialize_precision', '17');
    return serialize($value);
}

function sum(mixed $left, mixed $right): string
{
    return serialize((is_numeric($left) ? $left : 0) + $right);
}

while (($line = fgets(STDIN)) !== false) {
    [$operation, $hex] = explode(' ', rtrim($line, "\n"));
    $input = hex2bin($hex);
    try {
        echo bin2hex(match ($operation) {
            'field' => field($input),
            'digits' => with17Digits(parse($input)),
            'key' => serialize(array_key_first([parse($input) => 0])),
            'text' => (string) parse($input),
            'sum' => sum(...parse($input)),
            'entangled' => entangledPair((int) $input),
        }), "\n";
    } catch (TypeError | ValueError) {
        echo "!\n";
    }
}
