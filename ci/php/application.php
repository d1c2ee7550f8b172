<?php
// A small shop on eight workers and an original's stock client: locks, cas loops, counters, sessions.
// Usage: php application.php AUTOLOADER HOST:PORT ORDERS_PER_WORKER
// It prints its rate as JSON, and fails if an update was lost.
declare(strict_types=1);

require __DIR__ . '/stock-client.php';

const WORKERS = 8;
const ACCOUNTS = 16;
const OPENING_BALANCE = 1000;
const RECENT_ORDERS = 30;

function ensure(bool $holds, string $otherwise): void
{
    if (!$holds) {
        throw new RuntimeException($otherwise);
    }
}

final class Basket
{
    public array $lines;
    protected float $total;
    private string $token;

    /** @param list<object> $lines */
    public function __construct(array $lines, float $total, string $token)
    {
        [$this->lines, $this->total, $this->token] = [$lines, $total, $token];
    }
}

final class Shop
{
    public int $requests = 0;
    private object $client;

    public function __construct(object $client)
    {
        $this->client = $client;
    }

    /**
     * @param mixed ...$arguments
     * @return mixed
     */
    public function call(string $method, ...$arguments)
    {
        $this->requests++;
        return $this->client->$method(...$arguments);
    }

    /** Leaves alone what an earlier run has stored. */
    public function open(): void
    {
        foreach (range(1, ACCOUNTS) as $account) {
            $this->call('add', "account:$account", ['owner' => "Zoë <$account>", 'balance' => OPENING_BALANCE]);
        }
        foreach (['orders' => 0, 'turnover' => 0.0, 'recent' => ['count' => 0, 'orders' => []]] as $key => $value) {
            $this->call('add', $key, $value);
        }
        $this->call('__set', 'requests', 0);
    }

    public function order(int $worker, int $number): void
    {
        $session = "session $worker/$number";
        $line = (object) ['item' => mt_rand(1, 500), 'note' => 'два по цене одного'];
        $price = mt_rand(1, 9999) / 100;
        $this->call('__get', $session);
        $this->call('__set', $session, new Basket([$line, $line], $price, random_bytes(12)));
        $amount = mt_rand(1, 50);
        $this->credit(mt_rand(1, ACCOUNTS), -$amount);
        $this->credit(mt_rand(1, ACCOUNTS), $amount);
        $id = $this->call('increment', 'orders');
        $this->call('increment', 'turnover', $price);
        do {
            $old = $this->call('__get', 'recent');
            $orders = array_slice([...$old['orders'], ['id' => $id, 'by' => $worker]], -RECENT_ORDERS);
        } while (!$this->call('cas', 'recent', $old, ['count' => $old['count'] + 1, 'orders' => $orders]));
        ensure($this->call('__get', $session) instanceof Basket, "$session is lost");
        $this->call('__unset', $session);
    }

    public function isConsistent(int $orders): bool
    {
        $balance = fn (int $account): int => $this->call('__get', "account:$account")['balance'];
        return array_sum(array_map($balance, range(1, ACCOUNTS))) === ACCOUNTS * OPENING_BALANCE
            && $this->call('__get', 'orders') === $orders
            && $this->call('__get', 'recent')['count'] === $orders;
    }

    private function credit(int $account, int $amount): void
    {
        while (!$this->call('add', "lock:$account", microtime(true))) {
            usleep(50);
        }
        $record = $this->call('__get', "account:$account");
        $record['balance'] += $amount;
        $this->call('__set', "account:$account", $record);
        $this->call('__unset', "lock:$account");
    }
}

[, $autoloader, $address, $each] = $argv;
$client = stockClient($autoloader, [$address]);
$shop = new Shop($client);
$shop->open();
$before = $shop->call('__get', 'orders');
$started = hrtime(true);
foreach (range(1, WORKERS) as $worker) {
    if (pcntl_fork() === 0) {
        mt_srand($worker);
        $own = new Shop(new $client([$address]));
        for ($number = 0; $number < (int) $each; $number++) {
            $own->order($worker, $number);
        }
        $own->call('increment', 'requests', $own->requests);
        exit(0);
    }
}
while (pcntl_wait($status) > 0);
$seconds = (hrtime(true) - $started) / 1e9;
$requests = $shop->call('__get', 'requests');
ensure($shop->isConsistent($before + WORKERS * (int) $each), 'an update was lost');
echo json_encode([
    'requests' => $requests,
    'requests_per_second' => round($requests / $seconds),
    'orders_per_second' => round(WORKERS * (int) $each / $seconds),
]), "\n";
