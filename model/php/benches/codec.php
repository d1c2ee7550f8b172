<?php
// Prints a line for each shape of value: its name, the microseconds that `unserialize` and
// `serialize` take on it together, and its text in hex.
declare(strict_types=1);

final class Point
{
    public function __construct(public int $x, protected float $y, private ?Point $origin) {}
}

function many(int $count, callable $make): array
{
    return array_map($make, range(1, $count));
}

function record(): array
{
    $name = str_repeat('n', mt_rand(6, 14));
    return ['id' => mt_rand(1, 999999), 'name' => $name, 'score' => mt_rand(0, 99999) / 100.0, 'active' => mt_rand(0, 1) === 1];
}

mt_srand(1);
$origin = new Point(0, 0.0, null);
$texts = array_map('serialize', [
    '10 records' => many(10, 'record'),
    '400 records' => many(400, 'record'),
    '40,000 records' => many(40000, 'record'),
    '1,000 integers' => many(1000, fn (): int => mt_rand()),
    '1,000 17-digit floats' => many(1000, fn (): float => mt_rand() / 7.1),
    '1,000 string keys' => array_flip(many(1000, fn (): string => 'user:' . mt_rand())),
    '1,000 objects' => many(1000, fn (int $x): Point => new Point($x, $x / 4.0, null)),
    'the same, sharing one' => many(1000, fn (int $x): Point => new Point($x, $x / 4.0, $origin)),
]);
$texts['400 records, with references'] = serialize(many(400, function () use (&$shared): array {
    $shared ??= 'shared';
    return record() + ['owner' => &$shared];
}));
$texts['1,000 levels'] = serialize(array_reduce(range(1, 1000), fn (?array $inner, int $id): array => compact('id', 'inner')));
$texts['400 records, not canonical'] = str_replace('"id";i:', '"id";i:+', $texts['400 records']);

foreach ($texts as $name => $text) {
    [$best, $times] = [INF, intdiv(500000, strlen($text)) + 1];
    for ($round = 0; $round < 15; $round++) {
        $start = hrtime(true);
        for ($time = 0; $time < $times; $time++) {
            serialize(unserialize($text));
        }
        $best = min($best, (hrtime(true) - $start) / 1000 / $times);
    }
    echo $name, "\t", $best, "\t", bin2hex($text), "\n";
}
